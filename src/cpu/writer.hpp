// The second stage of the tree on the CPU: positions become outputs, and reach their sink.
#pragma once

#include "cpu/states.hpp"

namespace tenfold::cpu {

class Writer {
 public:
  Writer(const Schedule& schedule, const Frame& frame, Carver& carver);

  /// Uses up the states of a tile's positions. Calls `undecided(output)` where that is so.
  void write(const Tile& tile, const States& positions, const std::function<void(i64)>& undecided);
  /// The same for the states of its outputs. `counts` has the elements of each, if they are groups.
  void deliver(const Tile& tile, const States& states, const std::function<void(i64)>& undecided,
               const i64* counts);

 private:
  [[nodiscard]] States regroup(const Tile& tile, const States& positions) const;
  [[nodiscard]] char* address_of(int target, i64 output) const;
  /// Where these outputs lie, if the finish can write them there itself; or else null.
  [[nodiscard]] char* dense_place(int target, i64 output, i64 count) const;
  /// Calls `visit(address, stride, done, count)` for each run of outputs that are a stride apart.
  template <class Visit>
  void for_each_run(int target, i64 output, i64 count, Visit visit) const;
  void transfer(int target, const Tile& tile, const States& states, i64 first, bool stores) const;
  void merge_after(int target, const Tile& tile, const States& states, i64 shift) const;
  void finish(const States& states, i64 first, i64 output, i64 count,
              const std::function<void(i64)>& undecided);
  void store(int target, i64 output, i64 count);
  void store_turned(int target, i64 output, i64 count, const char* values, int size) const;

  const Schedule& s_;
  const Frame& frame_;
  States outputs_;
  States pairs_;
  Interpreter finish_;
  i64 results_pitch_;
  char* results_;
  const i64* counts_ = nullptr;
};

}  // namespace tenfold::cpu
