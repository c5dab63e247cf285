#include "plan/executor.hpp"

#include "base/error.hpp"

namespace tenfold {
namespace {

/// An index operand and a value that is fed on the chip have an offset, but no memory.
char* offset_from(const void* data, i64 offset) {
  return reinterpret_cast<char*>(reinterpret_cast<std::uintptr_t>(data) + offset);
}

const void* data_of(const Operand& operand, const Operands& given, const void* fed) {
  switch (operand.source) {
    case Operand::Source::input:
      return given.inputs[operand.input];
    case Operand::Source::weights:
      return given.weights;
    case Operand::Source::where:
      return given.where;
    case Operand::Source::fed:
      return fed;
    case Operand::Source::output_address:
      return given.outputs[operand.input];
    default:
      return nullptr;
  }
}

[[noreturn]] void refuse_kernels() {
  fail(Code::invalid_argument, "the plan is for the CPU; expected one for a CUDA device");
}

}  // namespace

std::string Executor::compile(Artifact /*artifact*/, const Bindings& /*bindings*/) const {
  refuse_kernels();
}
void Executor::precompile(const std::filesystem::path& /*folder*/) const { refuse_kernels(); }

Frame::Frame(const Bindings& run, const Phase& phase, const Layout& layout, void* fed)
    : run(run),
      fed(fed),
      arguments(phase.arguments),
      first_index(run.carry != nullptr ? run.carry->first_index : 0) {
  if (phase.parameter != Phase::Parameter::none)
    arguments.parameter = phase.parameter == Phase::Parameter::ord ? run.ord : run.correction;
  arguments.initial = run.initial;
  for (std::size_t i = 0; i < phase.operands.size(); ++i) {
    operands[i] =
        offset_from(data_of(phase.operands[i], run.given, fed), layout.operand_offsets[i]);
  }
  for (std::size_t i = 0; i < phase.targets.size(); ++i) {
    const Target::Role role = phase.targets[i].role;
    const int place = phase.targets[i].place;
    const void* const data = role == Target::Role::output  ? run.given.outputs[place]
                             : role == Target::Role::input ? run.given.inputs[place]
                             : role == Target::Role::fed || role == Target::Role::total ? fed
                             : role == Target::Role::addend ? run.given.addend
                             : role == Target::Role::states ? run.carry->states
                                                            : run.carry->prior;
    // Inputs, the addend and the prior states are only read.
    targets[i] = offset_from(data, layout.target_offsets[i]);
  }
}

}  // namespace tenfold
