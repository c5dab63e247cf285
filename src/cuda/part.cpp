#include "cuda/part.hpp"

#include <bit>
#include <cstring>

#include "base/error.hpp"

namespace tenfold::cuda {
namespace {

using kernels::Slots;

/// Sizes of `Call::words`. A launch costs more the larger its parameters, which end at 4 KiB.
constexpr std::array kCallWords{48, 128, 464};
using CallHeader = kernels::Call<1>;
constexpr std::size_t kHeaderBytes = offsetof(CallHeader, words);
constexpr std::size_t kHeaderWords = kHeaderBytes / sizeof(i64);
static_assert(sizeof(kernels::Call<kCallWords.back()>) <= kMaxParameterBytes);

}  // namespace

Part::Part(const Request& request, const Program& program, const Phase& phase, const Layout& layout,
           Schedule schedule, bool alone)
    : phase(phase), layout(layout), schedule_(std::move(schedule)) {
  const Functor* const functor = request.problem.functor ? &*request.problem.functor : nullptr;
  const auto operands = static_cast<int>(phase.operands.size());
  const auto targets = static_cast<int>(phase.targets.size());
  slots_ = {operands,
            schedule_.family == Family::tiles ? Slots::kTileFields : Slots::kFields,
            targets,
            static_cast<int>(program.scalars.size()),
            static_cast<int>(functor != nullptr ? functor->arguments.size() / 8 + 1
                                                : schedule_.argument_bytes / 8),
            static_cast<int>(schedule_.windows.size())};
  words_.resize(slots_.tables());
  add_operands();
  for (int i = 0; i < slots_.windows; ++i)
    words_[slots_.window(i)] = std::bit_cast<i64>(schedule_.windows[i]);

  const Tree& tree = schedule_.tree;
  kernels::Geometry& g = schedule_.geometry;
  // Tables that are seldom walked have spare axes, so that more shapes share a kernel.
  const int inner_rank = schedule_.holds_rows || schedule_.apply ? 0 : 2;
  tables_ = {.lines = add_table(tree.lines(), 1, operands, true),
             .steps = add_table(tree.outer_steps(), 1, operands, true),
             .targets = add_table(schedule_.target_axes, 1, targets, false),
             .inner_kept = add_table(tree.within_line(false), inner_rank, 1, true),
             .inner_reduced = add_table(tree.within_line(true), inner_rank, 1, true)};
  g.by_leaves_per_run = divisor(g.leaves_per_run);
  g.by_splits = divisor(g.splits);
  g.by_tiles = divisor(g.tiles);
  g.by_tiles_per_sheet = divisor(g.tiles_per_sheet);
  g.by_lines_per_tile = divisor(g.lines_per_tile);
  g.by_repeat = divisor(g.repeat);
  g.by_cycle = divisor(g.cycle);
  g.by_piece = divisor(g.piece);
  g.by_across = divisor(g.across);
  g.by_pieces_per_line = divisor(g.pieces_per_line);
  g.by_threads_per_piece = divisor(g.threads_per_piece);
  g.by_outputs_per_piece = divisor(g.outputs_per_piece);

  if (!alone) return;
  const auto* const size = std::ranges::lower_bound(kCallWords, std::ssize(words_));
  if (size == kCallWords.end()) {
    fail(Code::limit_exceeded, "the problem's axes, operands and scalars take ", words_.size(),
         " words; expected at most ", kCallWords.back(), ", which a CUDA kernel's parameters hold");
  }
  words_.resize(*size);
}

std::size_t Part::call_bytes() const { return kHeaderBytes + words_.size() * sizeof(i64); }

void Part::add_operands() {
  const Tree& tree = schedule_.tree;
  words_[slots_.index_step()] = tree.run().index_stride;
  for (int i = 0; i < slots_.operands; ++i) {
    const auto word = [&](Slots::Field field) -> i64& { return words_[slots_.operand(i, field)]; };
    word(Slots::kRunStride) = tree.run().strides[i];
    word(Slots::kPositionStride) = tree.position_stride(i);
    word(Slots::kHigh) = info(phase.operands[i].dtype).size;
    const auto reach = [&](i64 distance) {
      word(distance < 0 ? Slots::kLow : Slots::kHigh) += distance;
    };
    for (const Axis& axis : tree.lines()) reach(axis.strides[i] * (axis.extent - 1));
    for (const Axis& axis : tree.steps()) reach(axis.strides[i] * (axis.extent - 1));
    const i64 positions = tree.cycle(i) != 0   ? tree.cycle(i)
                          : tree.ragged() != 0 ? tree.ragged()
                                               : tree.width();
    reach(tree.position_stride(i) * ((positions - 1) / tree.repeat(i)));
    if (schedule_.family == Family::tiles) {
      const Schedule::Stage& stage = schedule_.stages[i];
      word(Slots::kRowStride) = stage.row_stride;
      word(Slots::kSharedOffset) = stage.offset;
      word(Slots::kSharedPitch) = stage.pitch;
      const u64 gathered = schedule_.geometry.slab != 0 ? tree.run().extent : UINT32_MAX;
      word(Slots::kByPitch) = schedule_.access[i] == kernels::Access::gathered
                                  ? std::bit_cast<i64>(divisor(gathered))
                                  : ceil_div(i64{1} << 32, std::max<i64>(stage.pitch, 2));
      word(Slots::kStagedLineStride) = stage.line_stride;
      word(Slots::kStagedRunStride) = stage.run_stride;
    }
  }
}

kernels::Table Part::add_table(std::span<const Axis> given, int least_rank, int columns,
                               bool indexed) {
  Axes axes(given.begin(), given.end());
  if (std::ssize(axes) < least_rank) axes.resize(least_rank, {1, std::vector<i64>(columns)});
  const kernels::Table table{static_cast<int>(words_.size()), static_cast<int>(axes.size())};
  for (const Axis& axis : axes) {
    words_.insert(words_.end(), {axis.extent, std::bit_cast<i64>(divisor(axis.extent))});
    words_.insert(words_.end(), axis.strides.begin(), axis.strides.end());
    if (indexed) words_.push_back(axis.index_stride);
  }
  return table;
}

void Part::check_pointers(const Context& context, const Bindings& bindings,
                          bool with_operands) const {
  if (phase.repairs || layout.outputs == 0) return;
  const Frame frame(bindings, phase, layout, nullptr);
  for (std::size_t i = 0; with_operands && layout.count != 0 && i < phase.operands.size(); ++i) {
    const Operand::Source source = phase.operands[i].source;
    if (source == Operand::Source::input) context.check_reachable(frame.operands[i], "input");
    if (source == Operand::Source::weights) context.check_reachable(frame.operands[i], "weights");
    if (source == Operand::Source::output_address)
      context.check_reachable(frame.operands[i], "out");
    if (source == Operand::Source::where) context.check_reachable(frame.operands[i], "where");
  }
  for (std::size_t i = 0; i < phase.targets.size(); ++i) {
    const Target::Role role = phase.targets[i].role;
    if (role == Target::Role::fed || role >= Target::Role::states) continue;  // Our own.
    context.check_reachable(frame.targets[i], role == Target::Role::input    ? "input"
                                              : role == Target::Role::addend ? "addend"
                                                                             : "out");
  }
}

bool Part::suits(const Frame& frame) const {
  std::uintptr_t stray = 0;
  for (int i = 0; i < slots_.operands; ++i) {
    stray |= reinterpret_cast<std::uintptr_t>(frame.operands[i]) & (schedule_.alignments[i] - 1);
  }
  for (int i = 0; i < slots_.targets; ++i) {
    stray |= reinterpret_cast<std::uintptr_t>(frame.targets[i]) &
             (schedule_.alignments[slots_.operands + i] - 1);
  }
  return stray == 0;
}

void Part::write_call(const Frame& frame, const Scratch& scratch, i64* call) const {
  const CallHeader header{schedule_.geometry,
                          frame.arguments,
                          frame.first_index,
                          schedule_.apply ? static_cast<unsigned*>(frame.fed) : scratch.partials,
                          scratch.tickets,
                          scratch.undecided,
                          {}};
  std::memcpy(call, &header, kHeaderBytes);
  i64* const words = call + kHeaderWords;
  std::ranges::copy(words_, words);
  for (int i = 0; i < slots_.operands; ++i) {
    for (const auto field : {Slots::kAddress, Slots::kLow, Slots::kHigh}) {
      words[slots_.operand(i, field)] += reinterpret_cast<i64>(frame.operands[i]);
    }
  }
  std::memcpy(words + slots_.target(0), static_cast<const void*>(frame.targets.data()),
              slots_.targets * sizeof(char*));
  std::memcpy(words + slots_.scalar(0), frame.run.scalars.data(), slots_.scalars * sizeof(Element));
  std::ranges::copy(frame.run.given.functor_arguments,
                    reinterpret_cast<std::byte*>(words + slots_.functor()));
}

}  // namespace tenfold::cuda
