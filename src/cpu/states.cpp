#include "cpu/states.hpp"

namespace tenfold::cpu {
namespace {

/// States that fill whole cache lines in every member's array.
constexpr i64 kStatesPerLine = 16;

}  // namespace

States::States(const Schedule& schedule, i64 capacity, Carver& carver)
    : s_(schedule),
      capacity_(s_.reducer.running ? capacity
                                   : ceil_div(capacity, kStatesPerLine) * kStatesPerLine),
      memory_(carver.take(capacity_ * s_.phase.width() * s_.reducer.state_size)) {}

void States::clear(i64 first, i64 count) const {
  for (int i = 0; i < s_.phase.width(); ++i) s_.loops.clear(channel(i), first, count);
}

void States::copy_from(const States& source, const Place& from, const Place& to, i64 count,
                       i64 rows) const {
  for (int i = 0; i < s_.phase.width(); ++i) {
    for (const Member member : s_.loops.members) {
      const auto block = [&](const States& states, const Place& place) {
        return Strided{states.at(i, member, place.first), place.pitch * member.size,
                       place.step * member.size};
      };
      s_.map.copy_block(block(*this, to), block(source, from), rows, count, member.size);
    }
  }
}

void States::merge_rows(i64 first, i64 rows, i64 width) const {
  for (; rows > 1; rows = (rows + 1) / 2) {
    for (int i = 0; i < s_.phase.width(); ++i) s_.loops.halve(channel(i), first, rows / 2, width);
    if (rows % 2 != 0)
      copy_from(*this, {first + (rows - 1) * width}, {first + rows / 2 * width}, width);
  }
}

void States::merge_neighbours(i64 count, i64 group) const {
  for (; group > 1; group /= 2) {
    count /= 2;
    for (int i = 0; i < s_.phase.width(); ++i) s_.loops.halve(channel(i), 0, count, 1);
  }
}

}  // namespace tenfold::cpu
