#include "cpu/interpreter.hpp"

namespace tenfold::cpu {

using Step = Instruction::Kind;

Script::Script(Instructions instructions, i64 block) : code(std::move(instructions)) {
  Carver carver;
  for (const Instruction& step : code) {
    const bool computed = step.kind == Step::apply || step.kind == Step::convert;
    loops.push_back(computed ? element_loop(code, step) : nullptr);
    offsets.push_back(carver.used());
    carver.take(block * step.size());
  }
  bytes = carver.used();
}

bool Interpreter::compute(std::size_t id, char* room, i64 count) const {
  const Instruction& step = script_.code[id];
  const auto argument = [&](int value) { return value < 0 ? nullptr : values_[value]; };
  switch (step.kind) {
    case Step::apply:
    case Step::convert:
      script_.loops[id](room, argument(step.a), argument(step.b), argument(step.c), count);
      return true;
    case Step::scalar:
      if (count > filled_) {
        const auto* const scalar = reinterpret_cast<const char*>(&bindings_.scalars[step.a]);
        script_.copy(room, step.size(), scalar, 0, count, step.size());
      }
      return true;
    case Step::concat: {
      const int first = script_.code[step.a].size();
      const int second = script_.code[step.b].size();
      script_.copy(room, step.size(), values_[step.a], first, count, first);
      script_.copy(room + first, step.size(), values_[step.b], second, count, second);
      return true;
    }
    default:
      return false;
  }
}

}  // namespace tenfold::cpu
