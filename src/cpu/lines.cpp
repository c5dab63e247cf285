#include "cpu/lines.hpp"

#include <bit>

#include "base/error.hpp"

namespace tenfold::cpu {
namespace {

/// With fewer lines than this, a block runs along the steps, whatever their stride.
constexpr i64 kLeastAcross = 8;
/// A task that shares its lines with others takes at least this many elements.
constexpr i64 kLeastChunk = 32 << 10;

Script finish_of(const Phase& phase, std::vector<int>& stored) {
  Instructions code = phase.finish;
  for (const Target& target : phase.targets) stored.push_back(add_canonical(code, target.value));
  return {code, stored, kLineBlock};
}

i64 room_for(const Script& script, const Bindings& bindings) {
  Carver measure;
  Interpreter(script, bindings, measure);
  return measure.used();
}

}  // namespace

LineExecutor::LineExecutor(const Request& request, const Program& program)
    : phase_(program.phases[0]),
      layout_(request, program),
      ordering_(request.problem.ordering.value()),
      across_(layout_.lines.back().extent >= kLeastAcross &&
              (layout_.across || layout_.steps.back().extent < kLeastAcross)),
      splits_(overrides().splits),
      map_(phase_.map, std::array{phase_.channels[0].value, phase_.channels[0].keep}, kLineBlock),
      finish_(finish_of(phase_, stored_)) {}

std::string LineExecutor::describe(std::size_t /*phase*/) const {
  return join(name(family()), "; ", instruction_sets()[0], ", ", tiles(), " tiles of ", piece_,
              " lines, ", layout_.results, " results for each");
}

i64 LineExecutor::tiles() const {
  return layout_.outputs == 0 ? 0 : layout_.outputs / layout_.lines.back().extent * pieces();
}

i64 LineExecutor::threads() const {
  return threads_for(static_cast<double>(layout_.outputs * layout_.count) * layout_.element_size);
}

i64 LineExecutor::chunk(i64 threads, i64 least) const {
  const i64 whole = std::max<i64>(layout_.count, 1);
  if (splits_ == 0 && tiles() >= threads) return whole;
  const i64 steps = splits_ != 0
                        ? whole / splits_
                        : std::max(whole / (threads * kTasksPerThread), kLeastChunk / piece_);
  return static_cast<i64>(std::bit_ceil(static_cast<u64>(std::max(steps, least))));
}

LineTile::LineTile(const LineExecutor& plan, const Frame& frame)
    : plan_(plan),
      frame_(frame),
      memory_(room_for(plan.map_, frame.run) + room_for(plan.finish_, frame.run)),
      carver_(memory_.data()),
      map_(plan.map_, frame.run, carver_),
      finish_(plan.finish_, frame.run, carver_) {}

void LineTile::locate(i64 tile) {
  const Axes& axes = plan_.layout_.lines;
  const i64 first = tile % plan_.pieces() * plan_.piece_;
  lines_ = std::min(plan_.piece_, axes.back().extent - first);
  const std::size_t columns = axes.back().strides.size();
  for (std::size_t i = 0; i < columns; ++i) offsets_[i] = first * axes.back().strides[i];
  i64 rest = tile / plan_.pieces();
  for (auto axis = axes.rbegin() + 1; axis != axes.rend(); rest /= axis++->extent) {
    for (std::size_t i = 0; i < columns; ++i) offsets_[i] += rest % axis->extent * axis->strides[i];
  }
}

LineTile::Block LineTile::load(i64 line, i64 lines, i64 first, i64 steps) {
  const Axes& axes = plan_.layout_.steps;
  const Axis& run = axes.back();
  const Axis& kept = plan_.layout_.lines.back();
  const i64 within = axes.size() == 1 ? first : first % run.extent;
  steps = std::min(steps, kLineBlock / lines);
  i64 runs = 1;  // A block of one line may take several.
  if (lines == 1 && within == 0 && axes.size() > 1 && !plan_.across_) {
    const i64 extent = axes.end()[-2].extent;
    runs = std::clamp<i64>(steps / run.extent, 1, extent - first / run.extent % extent);
  }
  steps = std::min(steps, run.extent - within);
  width_ = plan_.across_ ? lines : steps;

  map_.run(lines * runs * steps / width_, width_, [&](const Instruction& step, char* /*room*/) {
    const int i = step.a;
    const char* start = frame_.operands[i] + offsets_[i] + line * kept.strides[i];
    i64 rest = first;
    for (auto axis = axes.rbegin(); axis + 1 != axes.rend(); rest /= axis++->extent)
      start += rest % axis->extent * axis->strides[i];
    start += rest * axes[0].strides[i];
    if (plan_.across_) return Strided{start, run.strides[i], kept.strides[i]};
    return Strided{start, (runs > 1 ? axes.end()[-2] : kept).strides[i], run.strides[i]};
  });
  const auto [value, keep] = plan_.phase_.channels[0];
  return {map_.value(value),
          keep < 0 ? nullptr : reinterpret_cast<const math::u8*>(map_.value(keep)), runs * steps};
}

void LineTile::unpack(char* to, i64 pitch, const char* from, int size) const {
  const Strided block{from, width_ * size, size};
  map_.copy(plan_.across_ ? Strided{to, size, pitch}
                          : Strided{to, lines_ == 1 ? block.down : pitch, size},
            block, size);
}

void LineTile::store(i64 first, i64 count, std::span<const char* const> results) {
  const std::vector<Target>& targets = plan_.phase_.targets;
  const i64 width = plan_.across_ ? lines_ : count;
  const i64 height = plan_.across_ ? count : lines_;
  const auto place_of = [&](std::size_t target) {
    const std::size_t column = plan_.phase_.operands.size() + target;
    const i64 per_line = plan_.layout_.lines.back().strides[column];
    const i64 per_result = plan_.layout_.result_strides[target];
    const char* const start = frame_.targets[target] + offsets_[column] + first * per_result;
    return plan_.across_ ? Strided{start, per_result, per_line}
                         : Strided{start, per_line, per_result};
  };
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const DTypeInfo& type = info(targets[i].dtype);
    const auto [start, down, along] = place_of(i);
    const bool dense =
        type.degree == 1 && along == type.size && (height == 1 || down == width * along);
    finish_.redirect(plan_.stored_[i], dense ? const_cast<char*>(start) : nullptr);
  }
  finish_.run(height, width,
              [&](const Instruction& step, char* /*room*/) { return results[step.a]; });
  for (std::size_t i = 0; i < targets.size(); ++i) {
    const DTypeInfo& type = info(targets[i].dtype);
    Strided to = place_of(i);
    Strided from = finish_.dense(plan_.stored_[i], finish_.value(plan_.stored_[i]));
    for (int word = 0; from.first != to.first && word < type.degree; ++word) {
      finish_.copy(to, from, type.unit());
      to.first += targets[i].word_stride;
      from.first += type.unit();
    }
  }
}

}  // namespace tenfold::cpu
