#include "cpu/interpreter.hpp"

namespace tenfold::cpu {
namespace {

using Step = Instruction::Kind;

/// A step's loop ends in scalar code, which a shorter row would spend too long in.
constexpr i64 kLongLoopRow = 128;

}  // namespace

Interpreter::Interpreter(const Script& script, const Bindings& bindings, Carver& carver)
    : script_(script),
      bindings_(bindings),
      memory_(carver.take(script.bytes)),
      values_(carver.take<Strided>(std::ssize(script.code))),
      filled_(carver.take<i64>(std::ssize(script.code))) {
  for (int id = 0; memory_ != nullptr && id < std::ssize(script.code); ++id) {
    values_[id] = {room(id), 0, 0};
    filled_[id] = 0;
  }
}

bool Interpreter::is_dense(int id) const {
  const auto [first, down, along] = values_[id];
  return along == script_.sizes[id] && (height_ == 1 || down == width_ * along);
}

const char* Interpreter::value(int id) {
  if (is_dense(id)) return values_[id].first;
  const Instruction& step = script_.code[id];
  if (step.kind != Step::scalar) {
    copy(dense(id, room(id)), values_[id], step.size());
  } else if (filled_[id] < height_ * width_) {
    filled_[id] = height_ * width_;
    script_.copy(room(id), step.size(), values_[id].first, 0, filled_[id], step.size());
  }
  place(id, room(id));
  return room(id);
}

Strided Interpreter::rows(int id) {
  const bool in_place = values_[id].along == script_.sizes[id] && width_ >= kLongRow;
  return in_place ? values_[id] : dense(id, value(id));
}

Strided Interpreter::padded_rows(int id) {
  if (!owns(value(id))) copy(dense(id, room(id)), values_[id], script_.code[id].size());
  return dense(id, owns(values_[id].first) ? values_[id].first : room(id));
}

void Interpreter::run_chain(std::span<const Link> chain) {
  bool flat = true;  // Whether the rows can run as one.
  for (const Link& link : chain) {
    if (link.kind == Link::Kind::store) start(link.value);
    for (const int id : {link.value, link.condition}) {
      if (id < 0 || is_dense(id)) continue;
      const auto [first, down, along] = values_[id];
      if (along == 0 && (down == 0 || height_ == 1)) continue;
      const bool in_place = width_ >= kLongRow && (along == 0 || along == script_.sizes[id]);
      flat &= !in_place;
      if (!in_place) value(id);
    }
  }
  script_.chain(chain, values_, flat ? 1 : height_, flat ? height_ * width_ : width_);
}

/// Long rows are taken one by one, if that saves copying them.
void Interpreter::run_loop(const Script::Task& task) {
  const Instruction& step = script_.code[task.id];
  std::array<Strided, 3> arguments{};
  bool flat = true;
  for (std::size_t i = 0; const int id : {step.a, step.b, step.c}) {
    if (id >= 0) {
      arguments[i] = width_ >= kLongLoopRow ? rows(id) : dense(id, value(id));
      flat &= is_dense(id);
    }
    ++i;
  }
  char* const out = start(task.id);
  for (i64 row = 0; row < (flat ? 1 : height_); ++row) {
    const auto at = [&](int i) { return arguments[i].first + row * arguments[i].down; };
    task.loop(out + row * width_ * step.size(), at(0), at(1), at(2),
              flat ? height_ * width_ : width_);
  }
}

bool Interpreter::compute(const Script::Task& task) {
  if (!task.chain.empty()) {
    run_chain(task.chain);
    return true;
  }
  const Instruction& step = script_.code[task.id];
  const i64 count = height_ * width_;
  if (task.loop != nullptr) {
    run_loop(task);
    return true;
  }
  switch (step.kind) {
    case Step::scalar:
      place(task.id, {reinterpret_cast<const char*>(&bindings_.scalars[step.a]), 0, 0});
      return true;
    case Step::concat: {
      const int first = script_.code[step.a].size();
      const int second = script_.code[step.b].size();
      script_.copy(start(task.id), step.size(), value(step.a), first, count, first);
      script_.copy(start(task.id) + first, step.size(), value(step.b), second, count, second);
      return true;
    }
    default:
      return false;
  }
}

}  // namespace tenfold::cpu
