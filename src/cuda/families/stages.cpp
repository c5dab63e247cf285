#include "cuda/families/stages.hpp"

namespace tenfold::cuda {
namespace {

int operand_size(const Draft& d, int i) { return info(d.phase.operands[i].dtype).size; }

/// Whether an operand has one element for each step of a line, or fewer, and is not a slab.
bool is_gathered(const Draft& d, int i) {
  return !d.phase.operands[i].is_index() && d.tree.position_stride(i) == 0 && !fills_slab(d, i);
}

/// Whether such an operand's lines follow one another without gaps, and are too short to meet in
/// the banks. Whole vectors of it can then be copied.
bool is_packed(const Draft& d, int i) {
  const Axis& run = d.tree.run();
  const i64 size = operand_size(d, i);
  const i64 bytes = run.strides[i] == 0 ? size : run.extent * size;
  return is_gathered(d, i) && !d.tree.lines().empty() && bytes <= kSectorBytes &&
         d.tree.lines().back().strides[i] == bytes &&
         (run.strides[i] == 0 || run.strides[i] == size);
}

/// The most threads of a warp that share a bank, when each reads its own position's first element.
int bank_conflicts(i64 pitch, i64 width, i64 size) {
  std::array<int, 32> hits{};
  i64 previous = -1;
  for (i64 lane = 0; lane < std::min<i64>(kWarp, 128 / size); ++lane) {
    const i64 word = (lane / width * pitch + lane % width * size) / 4;
    if (word != previous) ++hits[word % 32];
    previous = word;
  }
  return std::ranges::max(hits);
}

/// The least pitch at which rows of `bytes` keep their misalignment, and share no chunk.
i64 least_pitch(i64 stride, i64 bytes, int chunk) {
  const i64 apart = bytes + chunk - 1;
  return apart + ((stride - apart) & (chunk - 1));
}

/// Moves slabs apart until few threads meet in a bank. Conflicts are harmless while shared memory
/// stays well ahead of device memory, and small chunks take many more instructions.
Access spread_over_banks(const Draft& d, int i, i64 bytes, Schedule::Stage& stage) {
  const DTypeInfo& type = info(d.phase.operands[i].dtype);
  const auto conflicts = [&](i64 pitch) {
    return bank_conflicts(pitch, d.regroups ? 1 : d.tree.width() / d.tree.repeat(i), type.size);
  };
  Access access = Access::staged;
  for (const int chunk : {kVectorBytes, 4}) {
    const int read = d.tree.line().empty() && bytes >= kVectorBytes ? 4 : type.size;
    const int tolerated = std::min(chunk == 4 ? 2 * read : read, 4);
    if (conflicts(stage.pitch) <= tolerated) break;
    const int step = std::max(chunk, type.alignment);
    for (i64 pitch = least_pitch(stage.row_stride, bytes, step);
         pitch <= bytes + std::min<i64>(bytes / 4, 128); pitch += step) {
      if (conflicts(pitch) >= conflicts(stage.pitch)) continue;
      stage.pitch = pitch;
      access = chunk == 4 ? Access::padded : Access::staged;
    }
  }
  return access;
}

}  // namespace

i64 slab_length(const Tree& tree) {
  return (tree.run().extent - 1) * tree.width() +
         (tree.ragged() != 0 ? tree.ragged() : tree.width());
}

bool fills_slab(const Draft& d, int operand) {
  const i64 size = operand_size(d, operand);
  return d.tree.run().strides[operand] == d.tree.width() / d.tree.repeat(operand) * size &&
         (d.tree.line().empty() || d.tree.position_stride(operand) == size);
}

bool fills_steps(const Draft& d, int operand) {
  return fills_slab(d, operand) || (d.tree.position_stride(operand) == operand_size(d, operand) &&
                                    d.tree.run().strides[operand] != 0);
}

i64 box_bytes(const Draft& d, i64 steps, i64 width) {
  i64 bytes = 0;
  for (int i = 0; i < std::ssize(d.phase.operands); ++i) {
    const i64 gathered = d.tree.run().strides[i] == 0 ? 1 : steps;
    const i64 copied = steps * ceil_div(width, d.tree.repeat(i));
    if (!d.phase.operands[i].is_index() && d.tree.cycle(i) == 0)
      bytes += operand_size(d, i) * (is_gathered(d, i) ? gathered : copied);
  }
  return std::max(bytes, steps * width * d.size);
}

i64 choose_stages(Draft& d, bool slabs, i64 piece) {
  const Tree& tree = d.tree;
  const i64 length = slabs ? slab_length(tree) : piece;
  d.geometry.slab = slabs ? length : 0;
  i64 total = 0;
  for (int i = 0; i < std::ssize(d.phase.operands); ++i) {
    const i64 bytes = length / tree.repeat(i) * operand_size(d, i);
    const i64 line_stride = tree.lines().empty() ? bytes : tree.lines().back().strides[i];
    Schedule::Stage stage{.line_stride = line_stride, .run_stride = tree.run().strides[i]};
    Access access = d.phase.operands[i].is_index() ? Access::index : Access::strided;
    if (access != Access::index && tree.cycle(i) != 0) {
      access = Access::broadcast;
    } else if (slabs && is_packed(d, i)) {
      access = Access::packed;
      stage.row_stride = stage.pitch = stage.bytes = line_stride;
    } else if (is_gathered(d, i)) {
      const int size = operand_size(d, i);
      const bool varies = stage.run_stride != 0;
      access = varies ? Access::gathered : Access::per_line;
      stage.row_stride = line_stride;
      // An odd number of words keeps neighbouring lines in different banks.
      const int word = std::max(size, 4);
      stage.pitch = slabs && varies ? round_up(tree.run().extent * size, word) | word : size;
      stage.line_stride = stage.bytes = stage.pitch;
    } else if (access != Access::index && (slabs ? fills_slab(d, i) : fills_steps(d, i))) {
      stage.row_stride = slabs ? line_stride : stage.run_stride;
      stage.pitch = least_pitch(stage.row_stride, bytes, kVectorBytes);
      if (stage.row_stride > 0) stage.pitch = std::min(stage.pitch, stage.row_stride);
      stage.once = i != 0 && stage.row_stride == 0;
      const bool has_banks = slabs && !tree.lines().empty() && !stage.once;
      access = has_banks ? spread_over_banks(d, i, bytes, stage) : Access::staged;
      (slabs ? stage.line_stride : stage.run_stride) = stage.once ? 0 : stage.pitch;
      stage.bytes = bytes;
    }
    d.access.push_back(access);
    d.stages.push_back(stage);
    total += stage.once ? 0 : stage.pitch;
  }
  return std::max(total, length * d.size);
}

void place_stages(Draft& d, i64 rows) {
  for (std::size_t i = 0; i < d.stages.size(); ++i) {
    Schedule::Stage& stage = d.stages[i];
    stage.offset = d.shared_bytes;
    if (stage.pitch == 0) continue;
    // A row may start anywhere in a vector, and be read to the end of the word after it.
    const i64 end = kVectorBytes - 1 + (stage.once ? 0 : rows - 1) * stage.pitch + stage.bytes + 4;
    // Every thread stores one gathered element of a round.
    const i64 least =
        d.geometry.slab == 0 && d.access[i] == Access::gathered ? kThreads * stage.pitch : 0;
    d.shared_bytes += static_cast<int>(round_up(std::max(end, least), kVectorBytes));
  }
}

/// Threads that copy rows which straddle sectors read 1.6 times as many from the L2 cache, so the
/// copy engine takes those. It measures 2 points worse on the others, and 5 on short tiles. But its
/// copies leave that cache first, which saves a stack of large states from going to memory.
void choose_bulk_copies(Draft& d) {
  if (d.card.architecture < 90 || !d.large) return;
  const kernels::Geometry& g = d.geometry;
  const i64 rounds = std::min<i64>(g.slice, ceil_div(d.tree.leaves(), g.down)) / d.batch;
  const bool stacks =
      d.reducer->ordered && d.state > tuning::kSmallState && rounds >= tuning::kStackedRounds;
  // A warp waits for each row's copy to start, which it cannot afford with much work for each byte.
  const bool is_busy = d.size == 1 || d.loaded > d.size;
  for (int i = 0; i < std::ssize(d.stages); ++i) {
    const Schedule::Stage& stage = d.stages[i];
    const bool gaps = stage.pitch != stage.row_stride;
    if (d.access[i] != Access::staged || d.is_reused(i) ||
        (gaps && (is_busy || stage.bytes < tuning::kBulkRowBytes)))
      continue;
    i64 starts = stage.row_stride * g.down * d.batch * d.tree.leaf();
    for (const Axis& axis : d.tree.lines()) starts |= axis.strides[i];
    if (d.aligned && !gaps && !stacks && starts % kSectorBytes == 0) {
      d.alignments[i] = kSectorBytes;
    } else {
      d.access[i] = Access::bulk;
    }
  }
}

}  // namespace tenfold::cuda
