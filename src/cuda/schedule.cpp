#include "cuda/schedule.hpp"

#include <bit>
#include <numeric>

#include "plan/executor.hpp"

namespace tenfold::cuda {
namespace {

using kernels::Access;
using kernels::kThreads;
using kernels::kWarp;

constexpr int kVectorBytes = 16;
constexpr int kWarps = kThreads / kWarp;

i64 floor_pow2(i64 n) {
  return static_cast<i64>(std::bit_floor(static_cast<u64>(std::max<i64>(n, 1))));
}
i64 ceil_pow2(i64 n) {
  return static_cast<i64>(std::bit_ceil(static_cast<u64>(std::max<i64>(n, 1))));
}
i64 round_up(i64 n, i64 step) { return ceil_div(n, step) * step; }

/// The most threads of a warp that share a bank, when each reads its own output's first element.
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

class Scheduler {
 public:
  Scheduler(const Request& request, const Program& program, const Layout& layout, const Card& card,
            bool repairs)
      : program_(program),
        layout_(layout),
        card_(card),
        forced_(overrides()),
        workspace_limit_(std::min(request.problem.options.workspace_limit, tuning::kMaxWorkspace)),
        block_hint_(request.problem.options.blocks),
        functor_shared_(
            request.problem.functor
                ? static_cast<int>(round_up(static_cast<i64>(request.problem.functor->shared_bytes),
                                            kVectorBytes))
                : 0) {
    s_.repairs = repairs;
    s_.reducer = repairs ? program.repair : program.reducer;
    state_ = program.width() * s_.reducer->state_size;
    size_ = program.element_size();
    for (const Operand& operand : program.operands)
      loaded_ += operand.is_index() ? 0 : info(operand.dtype).size;
    loaded_ = std::max(loaded_, size_);
    // Ordered states go through a stack at every leaf, so many leaves call for narrow, deep ones.
    const bool stacked = s_.reducer->ordered && layout.count > tree_rules::kColumnLeaf;
    const int widest = std::max(
        4 / size_, static_cast<int>(knob(Knob::stacked_bytes, tree_rules::kStackedBytes)) / state_);
    s_.vector = static_cast<int>(
        floor_pow2(std::min({kVectorBytes / size_, tree_rules::kStateBytes / state_,
                             2 * kVectorBytes / held(), stacked ? widest : kVectorBytes})));
    s_.tree = make_tree(layout, rules());
  }

  Schedule choose() && {
    const Tree& tree = s_.tree;
    s_.wide_indices =
        forced_.wide_indices || std::max(layout_.outputs, tree.leaves()) >= (i64{1} << 30);
    s_.alignments.assign(program_.operands.size(), 1);
    const bool light = !s_.reducer->running && state_ <= tree_rules::kStateBytes &&
                       layout_.count > 0 && layout_.outputs < (i64{1} << 35);
    const bool is_row = tree.line.empty() && std::abs(tree.run().strides[0]) <= kVectorBytes;
    const bool fits_tile = light && can_tile();
    const auto serves = [&](Family family) {
      return family == Family::general ||
             (family == Family::tiles ? fits_tile
                                      : light && (family == Family::columns || tree.group() == 1));
    };
    s_.family = forced_.family != Family::automatic && serves(forced_.family) ? forced_.family
                : !light                                                      ? Family::general
                : fits_tile && prefers_tiles()                                ? Family::tiles
                : is_row || (tree.line.empty() && tree.leaves() >= 4)         ? Family::rows
                : tree.line.empty()                                           ? Family::general
                                                                              : Family::columns;
    if (s_.family == Family::rows) s_.tree.drop_line();
    describe_tree();
    switch (s_.family) {
      case Family::rows:
        schedule_rows();
        break;
      case Family::columns:
        schedule_columns();
        break;
      case Family::tiles:
        schedule_tiles();
        break;
      default:
        schedule_general();
    }
    const bool serial = s_.family == Family::general && s_.geometry.positions_per_output > 1;
    const i64 per_thread = std::max(i64{1} << s_.geometry.slice_shift, serial ? tree.leaves() : 0);
    if (s_.reducer->ordered && per_thread > i64{1} << kernels::kNarrowLevels)
      s_.wide_indices = true;
    // Two blocks to an SM allow 128 registers. Programs with many channels or operands need all
    // 255.
    const bool heavy =
        program_.width() > 2 || s_.reducer->state_size > 32 || program_.operands.size() > 2;
    // So do shifted columns of narrow types from sm_100 on, which would spill.
    const bool crowded = card_.architecture >= 100 && s_.family == Family::columns && size_ < 4;
    s_.blocks_per_sm = static_cast<int>(knob(Knob::blocks_per_sm, heavy || crowded ? 1 : 2));
    s_.shared_bytes += functor_shared_;
    return std::move(s_);
  }

 private:
  /// Bytes of registers that one element takes, between its load and its reducer.
  [[nodiscard]] int held() const {
    return program_.width() == 1 ? loaded_
                                 : std::max(loaded_, program_.width() * s_.reducer->value_size / 2);
  }
  [[nodiscard]] i64 knob(Knob which, i64 standard) const {
    const int forced = forced_.knobs[static_cast<int>(which)];
    return forced != 0 ? forced : standard;
  }

  /// Prefetching gains 3 to 6 points where folding takes long, and costs up to 5 where it does not.
  [[nodiscard]] bool prefetches() const {
    const bool laborious =
        s_.reducer->ordered && state_ > size_ && state_ >= std::min(4 * size_, 16);
    return knob(Knob::prefetch, laborious ? 2 : 1) == 2;
  }
  /// Rows that a thread of the column family loads at once: more where its vectors are narrow.
  [[nodiscard]] int column_rows() const {
    return std::min(math::kMaxLeaf,
                    tree_rules::kColumnLeaf *
                        static_cast<int>(floor_pow2(kVectorBytes / (s_.vector * held()))));
  }

  [[nodiscard]] TreeRules rules() const {
    const auto most =
        static_cast<int>(std::max<i64>(2, floor_pow2(tuning::kBytesInFlight / held())));
    const auto most_rows = static_cast<int>(
        std::max<i64>(2, floor_pow2(2 * tuning::kBytesInFlight / (held() * s_.vector))));
    const bool flat = s_.reducer->running;
    return {.element_size = size_,
            .row_leaf = std::min(tree_rules::kRowLeafBytes / size_, flat ? 8 : most),
            .column_leaf = std::min(flat ? tree_rules::kColumnLeaf : column_rows(), most_rows),
            .line_bytes = tree_rules::kLineBytes,
            .long_run = flat ? 0 : tree_rules::kLongRun,
            .short_run = tree_rules::kShortRun,
            .max_group = flat ? 1 : kThreads * s_.vector,
            .folds_rows = false};
  }

  void describe_tree() {
    const Tree& tree = s_.tree;
    kernels::Geometry& g = s_.geometry;
    g.outputs = layout_.outputs;
    g.leaves = tree.leaves();
    g.run = tree.run().extent;
    g.leaves_per_run = tree.leaves_per_run();
    g.tail = static_cast<int>(tree.run().extent - (tree.leaves_per_run() - 1) * tree.leaf);
    g.line_count = volume(tree.lines);
    g.width = tree.width();
    g.ragged = tree.ragged;
    g.outputs_per_line = volume(tree.within_line(false));
    g.positions_per_output = volume(tree.within_line(true));
    g.across = g.down = g.splits = 1;
  }

  /// Chooses how each operand is read, in packs of `count` elements along the run or the line.
  void choose_access(int count, bool along_run) {
    const Tree& tree = s_.tree;
    const kernels::Geometry& g = s_.geometry;
    for (int i = 0; i < std::ssize(program_.operands); ++i) {
      const int size = info(program_.operands[i].dtype).size;
      const i64 stride = along_run ? tree.run().strides[i] : tree.position_stride(i);
      const int chunk = std::min(count * size, kVectorBytes);
      i64 starts = static_cast<i64>(along_run ? g.run : g.width | g.ragged | g.piece) * size;
      for (const Axis& axis : tree.lines) starts |= axis.strides[i];
      for (const Axis& axis : along_run ? tree.outer_steps() : std::span(tree.steps))
        starts |= axis.strides[i];
      const bool vectors = stride == size && chunk >= 4;
      const Access misaligned = count * size <= info(program_.operands[i].dtype).alignment
                                    ? Access::strided
                                    : Access::shifted;
      s_.access.push_back(program_.operands[i].is_index() ? Access::index
                          : stride == 0                   ? Access::broadcast
                          : !vectors                      ? Access::strided
                          : starts % chunk == 0           ? Access::aligned
                                                          : misaligned);
      if (s_.access.back() == Access::aligned) s_.alignments[i] = chunk;
    }
  }

  /// Leaves that one block should take of each tile, given the bytes in one leaf of a tile.
  [[nodiscard]] i64 leaves_per_block(i64 leaves, i64 tiles, i64 leaf_bytes, i64 block_bytes) const {
    if (forced_.splits != 0) return ceil_pow2(ceil_div(leaves, forced_.splits));
    if (block_hint_ != 0) return ceil_pow2(ceil_div(leaves, ceil_div(block_hint_, tiles)));
    const i64 blocks = card_.sm_count * knob(Knob::min_blocks, tuning::kMinBlocksPerSm);
    // With tiles enough to even out the last wave, a split would only add work.
    if (tiles >= 8 * blocks) return ceil_pow2(leaves);
    return floor_pow2(std::min(knob(Knob::block_bytes, block_bytes) / leaf_bytes,
                               2 * ceil_div(leaves, ceil_div(blocks, tiles))));
  }

  /// Cuts `items` into slices of at least `slice`, longer if the workspace or the tickets need it.
  /// Blocks merge their states of `state` bytes as teams of `across` by `down`.
  void split(i64 items, i64 slice, int state, i64 across, i64 down) {
    kernels::Geometry& g = s_.geometry;
    const auto tiles = static_cast<i64>(g.tiles);
    const i64 fan = kernels::partials_per_thread(state) * down;
    for (;; slice *= 2) {
      const i64 splits = std::max<i64>(1, ceil_div(items, slice * g.down));
      i64 partials = 0;
      i64 tickets = 0;
      for (i64 count = splits; count > 1; count = ceil_div(count, fan)) {
        partials += count;
        tickets += ceil_div(count, fan);
      }
      if (tickets > tuning::kMaxTickets / std::max<i64>(tiles, 1)) continue;
      // The caller's workspace may start anywhere, so there is room to align it.
      s_.workspace_bytes = splits == 1 ? 0 : tiles * partials * across * state + kVectorBytes;
      if (s_.workspace_bytes > workspace_limit_) continue;
      g.splits = splits;
      g.slice_shift = std::countr_zero(static_cast<u64>(slice));
      g.partials_per_tile = partials;
      g.tickets_per_tile = tickets;
      s_.blocks = tiles * splits;
      if (splits > 1 || g.down > 1) s_.shared_bytes = kernels::exchange_words(state) * 4 * kThreads;
      return;
    }
  }

  void schedule_rows() {
    kernels::Geometry& g = s_.geometry;
    const i64 leaves = s_.tree.leaves();
    const i64 leaf_bytes = i64{s_.tree.leaf} * held();
    s_.batch = static_cast<int>(
        std::min({floor_pow2(tuning::kBytesInFlight / leaf_bytes),
                  floor_pow2(2 * tree_rules::kStateBytes / state_), knob(Knob::row_batch, 4)}));
    choose_access(s_.tree.leaf, true);
    // Shifted loads take half as many registers again, which indices leave no room for.
    if (s_.reducer->indexed && s_.access[0] == Access::shifted) s_.batch = std::min(s_.batch, 2);
    const i64 sweep = i64{s_.batch} * kWarp;
    if (leaves <= sweep) {
      const i64 slots = ceil_pow2(leaves);
      s_.entry = "reduce_short_rows";
      s_.vector = static_cast<int>(std::min<i64>(slots, s_.batch));
      g.slice_shift = std::countr_zero(static_cast<u64>(slots));
      s_.blocks = ceil_div(layout_.outputs, kWarps * sweep / slots);
      return;
    }
    s_.entry = "reduce_long_rows";
    s_.vector = 1;
    s_.prefetches = prefetches();
    const i64 per_block =
        leaves_per_block(leaves, layout_.outputs, leaf_bytes, tuning::kRowBlockBytes);
    // A block reads whole sweeps of one stretch of memory: all of a row, or part of one.
    const bool whole = per_block >= leaves && forced_.splits <= 1;
    const i64 roomy = layout_.outputs >= i64{card_.sm_count} * tuning::kRowsPerSm
                          ? floor_pow2(tuning::kRowBlockBytes / kWarps / leaf_bytes)
                          : 0;
    const i64 slice = std::max(
        {sweep, forced_.splits == 0 ? roomy : 0, std::min(per_block, ceil_pow2(leaves)) / kWarps});
    g.down = whole || leaves <= slice * kWarps
                 ? std::min<i64>(kWarps, ceil_pow2(ceil_div(leaves, slice)))
                 : kWarps;
    g.across = kWarps / g.down;
    g.tiles = ceil_div(layout_.outputs, g.across);
    split(leaves, slice, state_, 1, kThreads);
  }

  /// Cuts lines into pieces of whole groups, or packs several into a tile, for `threads` across.
  void cut_lines(i64 threads) {
    const Tree& tree = s_.tree;
    kernels::Geometry& g = s_.geometry;
    const i64 width = tree.width();
    const i64 most = i64{kThreads} * s_.vector;
    // Pieces start on whole sectors if a block is wide enough for that, else on whole vectors.
    i64 unit = tree.group();
    for (const i64 multiple : {i64{s_.vector}, std::max<i64>(s_.vector, 32 / size_)}) {
      if (std::lcm(tree.group(), multiple) <= most) unit = std::lcm(tree.group(), multiple);
    }
    const i64 limit = std::max(unit, threads * s_.vector / unit * unit);
    const i64 pieces = width <= std::min(most, 2 * limit) ? 1 : ceil_div(width, limit);
    g.piece = pieces == 1
                  ? width
                  : std::min(limit, round_up(ceil_div(width, pieces), std::lcm(unit, 128 / size_)));
    g.pieces_per_line = ceil_div(width, g.piece);
    g.threads_per_piece = ceil_div(g.piece, s_.vector);
    g.outputs_per_piece = g.piece / g.positions_per_output;
    g.down = std::min(floor_pow2(kThreads / g.threads_per_piece), kThreads / threads);
    const auto lines = static_cast<i64>(g.line_count);
    g.lines_per_tile =
        pieces > 1 ? 1 : std::min<i64>(lines, kThreads / (g.down * g.threads_per_piece));
    g.across = g.lines_per_tile * g.threads_per_piece;
    g.tiles = ceil_div(lines, g.lines_per_tile) * g.pieces_per_line;
  }

  void schedule_columns() {
    const Tree& tree = s_.tree;
    kernels::Geometry& g = s_.geometry;
    const i64 leaves = tree.leaves();
    s_.entry = "reduce_columns";
    s_.batch = static_cast<int>(
        std::min(floor_pow2(tuning::kBytesInFlight / (i64{tree.leaf} * s_.vector * held())),
                 leaves == 1 ? 1 : std::clamp<i64>(column_rows() / tree.leaf, 1, 4)));
    const i64 block_bytes =
        s_.reducer->ordered ? tuning::kColumnBlockBytes : tuning::kUnorderedColumnBlockBytes;
    // Slice only as far as it takes to get small enough blocks, and enough of them.
    const i64 vectors = volume(tree.lines) * ceil_div(tree.width(), s_.vector);
    const i64 leaf_bytes = i64{tree.leaf} * s_.vector * held();
    const i64 per_thread =
        leaves_per_block(leaves, ceil_div(vectors, kThreads), leaf_bytes * kThreads, block_bytes);
    const i64 wanted =
        std::min(ceil_pow2(ceil_div(leaves, per_thread)), floor_pow2(ceil_div(leaves, s_.batch)));
    const i64 narrowest = std::min(
        std::clamp<i64>(knob(Knob::column_bytes, tuning::kColumnBytes) / (s_.vector * size_), kWarp,
                        kThreads / 2),
        floor_pow2(vectors));
    cut_lines(std::max(narrowest, kThreads / wanted));
    choose_access(s_.vector, false);
    const i64 per_block =
        leaves_per_block(leaves, static_cast<i64>(g.tiles), leaf_bytes * g.across, block_bytes);
    const i64 slice = std::max<i64>(s_.batch, std::min(per_block, ceil_pow2(leaves)) / g.down);
    split(leaves, slice, s_.vector * state_, g.across, g.down);
    if (leaves <= s_.batch && g.down == 1) s_.entry = "reduce_short_columns";
    s_.prefetches = prefetches() && leaves > s_.batch;
    s_.shared_bytes =
        std::max(s_.shared_bytes,
                 static_cast<int>(kernels::lane_pitch(g.across, s_.vector)) * s_.vector * state_);
  }

  /// Whether an operand fills each [run, line] slab with no gap.
  [[nodiscard]] bool fills_slab(int i) const {
    const Tree& tree = s_.tree;
    const int size = info(program_.operands[i].dtype).size;
    return !program_.operands[i].is_index() && tree.run().strides[i] == tree.width() * size &&
           (tree.line.empty() || tree.position_stride(i) == size);
  }
  [[nodiscard]] i64 slab() const { return s_.tree.run().extent * s_.tree.width(); }
  [[nodiscard]] i64 tile_bytes() const {
    return std::min<i64>(knob(Knob::tile_bytes, card_.shared_per_sm / tuning::kTilesPerSm - 2048),
                         tuning::kMaxShared * 3 / 4 - functor_shared_);
  }
  [[nodiscard]] bool can_tile() const {
    const Tree& tree = s_.tree;
    return tree.steps.size() == 1 && tree.lines.size() <= 1 && tree.group() == 1 &&
           slab() <= tile_bytes() / loaded_;
  }
  [[nodiscard]] bool prefers_tiles() const {
    const Tree& tree = s_.tree;
    const i64 run_bytes = tree.run().extent * size_;
    const i64 line_bytes = tree.width() * size_;
    const i64 gap = tree.lines.empty() ? 0 : tree.lines[0].strides[0];
    if (!fills_slab(0) || gap != slab() * size_ || run_bytes > tree_rules::kShortRun) return false;
    if (tree.line.empty())
      return run_bytes % kVectorBytes != 0 || run_bytes < tree_rules::kRowLeafBytes;
    return line_bytes < tree_rules::kLineBytes || line_bytes % kVectorBytes != 0 ||
           tree.run().extent < tree_rules::kColumnLeaf;
  }

  void schedule_tiles() {
    const Tree& tree = s_.tree;
    kernels::Geometry& g = s_.geometry;
    const i64 width = tree.width();
    s_.entry = "reduce_tiles";
    s_.vector = width == 1 ? 1 : 2;
    s_.batch = tree.leaves() == 1 ? 1 : 2;
    i64 pitches = 0;
    for (int i = 0; i < std::ssize(program_.operands); ++i) {
      const int size = info(program_.operands[i].dtype).size;
      const i64 bytes = slab() * size;
      const bool dense = fills_slab(i) && (tree.lines.empty() || tree.lines[0].strides[i] == bytes);
      i64 pitch = dense ? bytes : 0;
      // Conflicts are harmless while shared memory stays well ahead of device memory.
      const bool conflicts = dense && !tree.lines.empty() && bytes % 4 == 0 && bytes >= 64 &&
                             bank_conflicts(bytes, width, size) > std::min(size, 4);
      const i64 step = std::max(4, info(program_.operands[i].dtype).alignment);
      for (i64 padded = bytes + step;
           conflicts && padded <= bytes + bytes / 4 && padded <= bytes + 128; padded += step) {
        if (bank_conflicts(padded, width, size) < bank_conflicts(pitch, width, size))
          pitch = padded;
      }
      s_.access.push_back(program_.operands[i].is_index() ? Access::index
                          : !dense                        ? Access::strided
                          : pitch == bytes                ? Access::staged
                                                          : Access::padded);
      s_.stages.push_back({0, static_cast<int>(pitch)});
      pitches += pitch;
    }
    // Whole rounds of outputs keep every thread busy; small problems still reach every SM.
    const auto lines = static_cast<i64>(g.line_count);
    i64 slabs = std::max<i64>(1, tile_bytes() / std::max(pitches, slab() * size_));
    slabs = std::min(slabs, std::max(ceil_div(lines, card_.sm_count), ceil_div(kThreads, width)));
    const i64 round = slabs * width >= kThreads ? kThreads : kWarp;
    if (slabs * width >= round) slabs = std::max<i64>(1, slabs * width / round * round / width);
    g.lines_per_tile = slabs;
    g.outputs_per_piece = width;
    s_.blocks = ceil_div(lines, slabs);
    for (Schedule::Stage& stage : s_.stages) {
      stage.offset = s_.shared_bytes;
      if (stage.pitch != 0)
        s_.shared_bytes +=
            static_cast<int>(round_up(slabs * stage.pitch + kVectorBytes, kVectorBytes));
    }
  }

  void schedule_general() {
    const Tree& tree = s_.tree;
    kernels::Geometry& g = s_.geometry;
    s_.entry = "reduce_general";
    s_.vector = 1;
    choose_access(tree.leaf, true);
    const i64 items = g.positions_per_output > 1 ? g.positions_per_output : tree.leaves();
    const i64 grid = i64{card_.sm_count} * tuning::kGeneralBlocksPerSm;
    // A merge of running states costs as much as many leaves.
    const i64 least = s_.reducer->running && forced_.splits == 0 ? state_ / 8 : 1;
    const i64 most_slices = floor_pow2(items / least);
    // Neighbouring threads read neighbouring memory: along a row, or across the line.
    const i64 side_by_side = std::min<i64>(static_cast<i64>(g.outputs_per_line), kWarp);
    g.down = std::min(most_slices, kThreads / ceil_pow2(side_by_side));
    g.across = std::clamp<i64>(layout_.outputs, 1, kThreads / g.down);
    g.tiles = ceil_div(layout_.outputs, g.across);
    const i64 splits = forced_.splits != 0
                           ? forced_.splits
                           : ceil_div(2 * grid, std::max<i64>(1, static_cast<i64>(g.tiles)));
    split(items, ceil_pow2(std::max(least, ceil_div(items, splits * g.down))), state_, g.across,
          g.down);
    s_.blocks = std::min(s_.blocks, s_.repairs ? grid : 64 * grid);
  }

  const Program& program_;
  const Layout& layout_;
  const Card& card_;
  const Overrides& forced_;
  std::size_t workspace_limit_;
  int block_hint_;
  int functor_shared_;
  int size_ = 0;    ///< Bytes in the widest element.
  int loaded_ = 0;  ///< Bytes in one element of every operand.
  int state_ = 0;
  Schedule s_;
};

}  // namespace

Schedule make_schedule(const Request& request, const Program& program, const Layout& layout,
                       const Card& card, bool repairs) {
  return Scheduler(request, program, layout, card, repairs).choose();
}

}  // namespace tenfold::cuda
