// Runs typed code on the CPU, a task at a time over a block of rows that stays in cache.
#pragma once

#include "cpu/script.hpp"

namespace tenfold::cpu {

/// Shorter rows are copied end to end, so that a chain has whole strips to work on.
inline constexpr i64 kLongRow = 64;

/// One thread's values of a script.
class Interpreter {
 public:
  Interpreter(const Script& script, const Bindings& bindings, Carver& carver);

  /// Has a computed value written to `place`, or with null to its own room again.
  void redirect(int id, char* place) {
    if (is_computed(script_.code[id])) values_[id] = dense(id, place != nullptr ? place : room(id));
  }

  /// `load(instruction, room)` gives the values that come from outside the code: a pointer to all
  /// of them, in `room` or anywhere else, or else a `Strided`.
  template <class Load>
  void run(i64 height, i64 width, Load&& load) {
    height_ = height;
    width_ = width;
    for (const Script::Task& task : script_.tasks) {
      if (!compute(task)) place(task.id, load(script_.code[task.id], room(task.id)));
    }
  }
  [[nodiscard]] Strided as_placed(int id) const { return values_[id]; }
  /// With its elements end to end.
  const char* value(int id);
  /// With the elements of each row end to end.
  Strided rows(int id);
  /// The same in its own memory, which may be read up to `end`.
  Strided padded_rows(int id);
  [[nodiscard]] const char* end() const { return memory_ + script_.bytes; }
  [[nodiscard]] bool owns(const char* value) const { return value >= memory_ && value < end(); }
  /// Copies the block's elements of `size` bytes.
  void copy(const Strided& to, const Strided& from, int size) const {
    script_.copy_block(to, from, height_, width_, size);
  }
  [[nodiscard]] Strided dense(int id, const char* first) const {
    const i64 size = script_.sizes[id];
    return {first, width_ * size, size};
  }

 private:
  [[nodiscard]] char* room(int id) const { return memory_ + script_.offsets[id]; }
  void place(int id, Strided where) { values_[id] = where; }
  void place(int id, const char* first) { values_[id] = dense(id, first); }
  /// Sets a computed value's strides for this block, and returns where it goes.
  char* start(int id) {
    return const_cast<char*>((values_[id] = dense(id, values_[id].first)).first);
  }
  [[nodiscard]] bool is_dense(int id) const;
  bool compute(const Script::Task& task);
  void run_loop(const Script::Task& task);
  void run_chain(std::span<const Link> chain);

  const Script& script_;
  const Bindings& bindings_;
  char* memory_;
  Strided* values_;
  i64* filled_;  ///< Copies of each scalar that are in its room already.
  i64 height_ = 0;
  i64 width_ = 0;
};

}  // namespace tenfold::cpu
