// A thread's partial results, as bytes that only the reducer's loops understand.
#pragma once

#include <bit>

#include "cpu/schedule.hpp"

namespace tenfold::cpu {

/// An array of states for each channel.
class States {
 public:
  /// Rows of states: every `step`th from `first` on, and the same again every `pitch`.
  struct Place {
    i64 first;
    i64 step = 1;
    i64 pitch = 0;
  };

  States(const Schedule& schedule, i64 capacity, Carver& carver);

  [[nodiscard]] StateArray channel(int index) const {
    return {memory_ + index * capacity_ * s_.reducer.state_size, capacity_};
  }
  [[nodiscard]] char* at(int index, Member member, i64 state) const {
    return channel(index).memory + member.offset * capacity_ + state * member.size;
  }
  void clear(i64 first, i64 count) const;
  void copy_from(const States& source, const Place& from, const Place& to, i64 count,
                 i64 rows = 1) const;
  /// Merges [rows][width] states at `first` into their first row, in a binary tree by index.
  void merge_rows(i64 first, i64 rows, i64 width) const;
  /// The same for rows that `make(place, done, count)` gives `batch` at a time, a power of two.
  /// Batches merge as a binary counter does, on a stack whose bottom is the result's place. A
  /// running reducer's are all added to that row.
  template <class Make>
  void merge_batches(i64 first, i64 width, i64 rows, i64 batch, Make make) const {
    if (s_.reducer.running) return make(first, 0, rows);
    i64 depth = 0;
    const auto merge_top = [&] { merge_rows(first + (depth - 2) * width, 2, width); };
    for (i64 done = 0, batches = 0; done < rows; done += batch) {
      const i64 count = std::min(batch, rows - done);
      make(first + depth * width, done, count);
      merge_rows(first + depth++ * width, count, width);
      for (int carries = std::countr_one(static_cast<u64>(batches++)); carries > 0;
           --carries, --depth)
        merge_top();
    }
    for (; depth > 1; --depth) merge_top();
  }
  /// Merges each `group` of neighbours, a power of two, in the first `count`. The results close up.
  void merge_neighbours(i64 count, i64 group) const;

 private:
  const Schedule& s_;
  i64 capacity_;
  char* memory_;
};

}  // namespace tenfold::cpu
