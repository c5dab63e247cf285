// A thread's partial results, as bytes that only the reducer's loops understand.
#pragma once

#include "cpu/schedule.hpp"

namespace tenfold::cpu {

/// An array of states for each channel.
class States {
 public:
  /// Every `step`th state from `first` on.
  struct Place {
    i64 first;
    i64 step = 1;
  };

  States(const Schedule& schedule, i64 capacity, Carver& carver);

  [[nodiscard]] StateArray channel(int index) const {
    return {memory_ + index * capacity_ * s_.reducer.state_size, capacity_};
  }
  [[nodiscard]] char* at(int index, Member member, i64 state) const {
    return channel(index).memory + member.offset * capacity_ + state * member.size;
  }
  void clear(i64 first, i64 count) const;
  void copy_from(const States& source, Place from, Place to, i64 count) const;
  /// Merges [rows][width] states at `first` into their first row, in a binary tree by index.
  void merge_rows(i64 first, i64 rows, i64 width) const;
  /// Merges each `group` of neighbours, a power of two, in the first `count`. The results close up.
  void merge_neighbours(i64 count, i64 group) const;

 private:
  const Schedule& s_;
  i64 capacity_;
  char* memory_;
};

}  // namespace tenfold::cpu
