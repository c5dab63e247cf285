#include "cpu/writer.hpp"

#include <cstring>

#include "math/atomic.hpp"

namespace tenfold::cpu {
namespace {

bool carries_states(const Phase& phase) {
  return phase.targets.back().role >= Target::Role::states;
}

void add_atomically(const Target& target, char* address, const char* value) {
  visit(target.dtype, [&]<class T>(T /*tag*/) {
    if constexpr (sizeof(T) > 1) {
      using Term = math::If<math::Small<T>, float, math::If<math::Integer<T>, i64, T>>;
      math::add_atomically<T>(address, target.word_stride, *reinterpret_cast<const Term*>(value));
    }
  });
}

}  // namespace

Writer::Writer(const Schedule& schedule, const Frame& frame, Carver& carver)
    : s_(schedule),
      frame_(frame),
      outputs_(schedule, schedule.tile_states(), carver),
      pairs_(schedule, carries_states(schedule.phase) ? 2 * schedule.tile_states() : 0, carver),
      finish_(schedule.finish, frame.run, carver),
      results_pitch_(std::min(kBlock, schedule.tile_states()) * i64{sizeof(Element)}),
      results_(
          carver.take(results_pitch_ * schedule.phase.width() * schedule.reducer.result_count)) {}

States Writer::regroup(const Tile& tile, const States& positions) const {
  const std::vector<i64>& kept = s_.kept_positions;
  const std::vector<i64>& reduced = s_.reduced_positions;
  const i64 group = std::ssize(kept) * std::ssize(reduced);
  if (s_.across && tile.outputs == tile.lines) {
    positions.merge_rows(0, tile.width, tile.lines);
    return positions;
  }
  const i64 merged = s_.neighbours;
  positions.merge_neighbours(tile.lines * tile.width, merged);
  const i64 rows = std::ssize(reduced) / merged;
  if (rows == 1 && !s_.across) return positions;

  // Gather into [position of the output][output], and merge whole rows. The kept positions come in
  // runs that are a step apart.
  const i64 apart = std::ssize(kept);
  const i64 step = apart > 1 ? kept[1] : group;
  i64 run = 1;
  while (run < apart && kept[run] == run * step) ++run;
  for (i64 row = 0; row < rows; ++row) {
    for (i64 k = 0; k < apart; k += run) {
      const i64 position = kept[k] + reduced[row * merged];
      const i64 to = row * tile.outputs + k;
      if (!s_.across) {
        outputs_.copy_from(positions, {position / merged, step / merged, group / merged},
                           {to, 1, apart}, run, tile.outputs / apart);
        continue;
      }
      for (i64 g = 0; g < tile.width / group; g += apart == 1 ? tile.width : 1) {
        // With one output to a group, the groups are the run.
        outputs_.copy_from(positions, {(g * group + position) * tile.lines, step * tile.lines, 1},
                           {to + g * apart, 1, tile.outputs / tile.lines},
                           apart == 1 ? tile.width / group : run, tile.lines);
      }
    }
  }
  outputs_.merge_rows(0, rows, tile.outputs);
  return outputs_;
}

char* Writer::address_of(int target, i64 output) const {
  const Axes& axes = s_.layout.target_axes;
  char* address = frame_.targets[target];
  for (auto axis = axes.rbegin(); axis != axes.rend(); output /= axis++->extent)
    address += output % axis->extent * axis->strides[target];
  return address;
}

char* Writer::dense_place(int target, i64 output, i64 count) const {
  const Axes& axes = s_.layout.target_axes;
  const DTypeInfo& type = info(s_.phase.targets[target].dtype);
  const bool is_dense = s_.phase.sink == Sink::store && type.degree == 1 && !axes.empty() &&
                        axes.back().strides[target] == type.size &&
                        output % axes.back().extent + count <= axes.back().extent;
  return is_dense ? address_of(target, output) : nullptr;
}

template <class Visit>
void Writer::for_each_run(int target, i64 output, i64 count, Visit visit) const {
  const Axes& axes = s_.layout.target_axes;
  if (axes.empty()) return visit(frame_.targets[target], 0, 0, 1);
  for (i64 done = 0; done < count;) {
    const i64 run =
        std::min(count - done, axes.back().extent - (output + done) % axes.back().extent);
    visit(address_of(target, output + done), axes.back().strides[target], done, run);
    done += run;
  }
}

void Writer::transfer(int target, const Tile& tile, const States& states, i64 first,
                      bool stores) const {
  for_each_run(target, tile.output, tile.outputs,
               [&](char* address, i64 stride, i64 done, i64 count) {
                 for (const Member member : s_.loops.members) {
                   char* const own = states.at(0, member, first + done);
                   char* const other = address + member.offset;
                   stores ? s_.map.copy(other, stride, own, member.size, count, member.size)
                          : s_.map.copy(own, member.size, other, stride, count, member.size);
                 }
               });
}

/// states = merge(the target's states with their indices moved by `shift`, states)
void Writer::merge_after(int target, const Tile& tile, const States& states, i64 shift) const {
  transfer(target, tile, pairs_, 0, false);
  s_.loops.shift(pairs_.channel(0), tile.outputs, shift);
  pairs_.copy_from(states, {0}, {tile.outputs}, tile.outputs);
  pairs_.merge_rows(0, 2, tile.outputs);
  states.copy_from(pairs_, {0}, {0}, tile.outputs);
}

void Writer::write(const Tile& tile, const States& positions,
                   const std::function<void(i64)>& undecided) {
  deliver(tile, regroup(tile, positions), undecided, nullptr);
}

void Writer::deliver(const Tile& tile, const States& states,
                     const std::function<void(i64)>& undecided, const i64* counts) {
  const Phase& phase = s_.phase;
  if (const int prior = phase.find(Target::Role::prior); prior >= 0)
    merge_after(prior, tile, states, frame_.first_index);
  if (const int kept = phase.find(Target::Role::states); kept >= 0) {
    if (phase.sink == Sink::merge) merge_after(kept, tile, states, 0);
    return transfer(kept, tile, states, 0, true);
  }
  for (i64 first = 0; first < tile.outputs; first += kBlock) {
    counts_ = counts != nullptr ? counts + first : nullptr;
    finish(states, first, tile.output + first, std::min(kBlock, tile.outputs - first), undecided);
  }
}

void Writer::finish(const States& states, i64 first, i64 output, i64 count,
                    const std::function<void(i64)>& undecided) {
  const Phase& phase = s_.phase;
  for (int channel = 0; channel < phase.width(); ++channel) {
    char* const results = results_ + i64{channel} * s_.reducer.result_count * results_pitch_;
    const bool doubts = s_.loops.finish(states.channel(channel), first, count, frame_.arguments,
                                        results, results + results_pitch_);
    const i64 parts = info(s_.reducer.results[0]).size / i64{sizeof(double)};
    for (i64 i = 0; doubts && i < count * parts; ++i) {
      if (math::is_undecided(reinterpret_cast<const double*>(results)[i]))
        undecided(output + i / parts);
    }
  }
  for (int i = 0; i < std::ssize(phase.targets) && phase.targets[i].value >= 0; ++i)
    finish_.redirect(s_.stored[i], dense_place(i, output, count));
  finish_.run(1, count, [&](const Instruction& step, char* room) -> const char* {
    if (step.kind == Instruction::Kind::result) {
      return step.a == Instruction::kGroupCount ? reinterpret_cast<const char*>(counts_)
                                                : results_ + step.a * results_pitch_;
    }
    const DTypeInfo& type = info(step.dtype);
    for_each_run(step.a, output, count, [&](const char* address, i64 stride, i64 done, i64 run) {
      if (step.b >= 0) {
        const auto* const further = reinterpret_cast<const i64*>(finish_.value(step.b)) + done;
        for (i64 i = 0; i < run; ++i)
          std::memcpy(room + (done + i) * type.size, address + i * stride + further[i], type.size);
        return;
      }
      for (i64 word = 0; word < type.degree; ++word) {
        s_.map.copy(room + done * type.size + word * type.unit(), type.size,
                    address + word * phase.targets[step.a].word_stride, stride, run, type.unit());
      }
    });
    return room;
  });
  for (int i = 0; i < std::ssize(phase.targets) && phase.targets[i].value >= 0; ++i)
    store(i, output, count);
}

/// Takes whole runs together, as one block.
void Writer::store_turned(int target, i64 output, i64 count, const char* values, int size) const {
  const Axis& inner = s_.layout.target_axes.back();
  const Axis& outer = s_.layout.target_axes.end()[-2];
  for (i64 done = 0; done < count;) {
    const i64 first = output + done;
    const i64 width = std::min(count - done, inner.extent - first % inner.extent);
    const i64 rest = outer.extent - first / inner.extent % outer.extent;
    const i64 height = width < inner.extent ? 1 : std::min((count - done) / width, rest);
    s_.map.copy_block({address_of(target, first), outer.strides[target], inner.strides[target]},
                      {values + done * size, width * size, size}, height, width, size);
    done += height * width;
  }
}

void Writer::store(int target, i64 output, i64 count) {
  const Target& place = s_.phase.targets[target];
  const DTypeInfo& type = info(place.dtype);
  const int size = s_.finish.code[place.value].size();
  const char* const all = finish_.value(s_.stored[target]);
  if (s_.turns && type.degree == 1 && s_.phase.sink == Sink::store)
    return store_turned(target, output, count, all, size);
  for_each_run(target, output, count, [&](char* address, i64 stride, i64 done, i64 run) {
    const char* const values = all + done * size;
    if (values == address) return;
    if (s_.phase.sink == Sink::add) {
      for (i64 i = 0; i < run; ++i) add_atomically(place, address + i * stride, values + i * size);
      return;
    }
    for (i64 word = 0; word < type.degree; ++word) {
      s_.map.copy(address + word * place.word_stride, stride, values + word * type.unit(), size,
                  run, type.unit());
    }
  });
}

}  // namespace tenfold::cpu
