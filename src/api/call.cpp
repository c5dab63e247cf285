#include "api/call.hpp"

#include <cstring>

#include "api/indices.hpp"
#include "api/labels.hpp"
#include "base/error.hpp"
#include "base/standard_floats.hpp"

namespace tenfold {
namespace {

void check_addresses(const Prepared& prepared, const Operands& operands, const void* addend,
                     const Problem& problem) {
  const std::size_t alignment = problem.options.alignment;
  const bool scans = problem.ordering && problem.ordering->kind == Problem::Ordering::Kind::scan;
  if (operands.inputs.size() != prepared.inputs.size() ||
      operands.outputs.size() != prepared.outputs.size()) {
    fail(Code::invalid_argument, "there are ", operands.inputs.size(), " inputs and ",
         operands.outputs.size(), " outputs; expected ", prepared.inputs.size(), " and ",
         prepared.outputs.size());
  }
  for (std::size_t i = 0; i < prepared.inputs.size(); ++i) {
    prepared.inputs[i].check(operands.inputs[i], {}, alignment, "input");
  }
  prepared.weights.check(operands.weights, {}, 0, "weights");
  prepared.where.check(operands.where, {}, 0, "where");
  prepared.addend.check(addend, {}, alignment, "addend");
  prepared.indices.check(operands.indices, {}, 0, "indices");
  // A phase that applies or scans is the last to read an element, and does so before it writes it.
  const bool may_replace =
      prepared.outputs.size() == 1 && (prepared.program.phases.back().applies || scans);
  for (std::size_t i = 0; i < prepared.outputs.size(); ++i) {
    const Footprint& output = prepared.outputs[i];
    const void* const data = operands.outputs[i];
    output.check(data, {}, alignment, "out");
    const auto check_apart = [&](const Footprint& other, const void* at, std::string_view what) {
      if (output.overlaps(data, other, at)) {
        fail(Code::overlap, "out at ", data, " overlaps ", what, " at ", at,
             "; expected separate memory");
      }
    };
    for (std::size_t j = 0; j < prepared.inputs.size(); ++j) {
      const bool in_place =
          may_replace && operands.inputs[j] == data && prepared.inputs[j] == output;
      if (!in_place) check_apart(prepared.inputs[j], operands.inputs[j], "the input");
    }
    for (std::size_t j = 0; j < i; ++j)
      check_apart(prepared.outputs[j], operands.outputs[j], "another output");
    check_apart(prepared.weights, operands.weights, "weights");
    check_apart(prepared.where, operands.where, "where");
    check_apart(prepared.indices, operands.indices, "the offsets or keys");
    if (addend != data || prepared.addend != output) check_apart(prepared.addend, addend, "addend");
  }
}

Scalar initial_of(const Call& call) {
  const Scalar* const given = call.operands.initial;
  return given != nullptr ? *given : call.problem.options.initial.value_or(0);
}

Element scalar_value(const ScalarSlot& slot, const Call& call, i64 count) {
  const Options& options = call.problem.options;
  const Operands& given = call.operands;
  const std::span<const Scalar> parameters =
      given.parameters.empty() ? options.parameters : given.parameters;
  switch (slot.source) {
    case ScalarSlot::Source::parameter:
      if (parameters.size() != options.parameters.size()) {
        fail(Code::invalid_argument, "there are ", parameters.size(), " parameters; expected ",
             options.parameters.size());
      }
      return encode(parameters[slot.index], slot.dtype, "a parameter");
    case ScalarSlot::Source::constant:
      return encode(call.map->entries[slot.index].node->constant, slot.dtype, "a constant");
    case ScalarSlot::Source::alpha:
      return encode(given.alpha != nullptr ? *given.alpha : options.alpha, slot.dtype, "alpha");
    case ScalarSlot::Source::beta:
      return encode(given.beta != nullptr ? *given.beta : options.beta, slot.dtype, "beta");
    case ScalarSlot::Source::initial:
      return encode(initial_of(call), slot.dtype, "initial");
    case ScalarSlot::Source::count:
      return encode(count, slot.dtype, "the count");
    default:
      return encode(slot.fixed, slot.dtype, "an identity");
  }
}

math::c128 widen_initial(const Scalar& initial, DType dtype) {
  const Element element = encode(initial, dtype, "initial");
  return visit(dtype, [&]<class T>(T value) -> math::c128 {
    std::memcpy(&value, element.bytes.data(), sizeof value);
    if constexpr (math::Real<T> || math::IsComplex<T>) return math::convert<math::c128>(value);
    return {};
  });
}

void bind_functor(const Call& call, Bindings& bindings) {
  const std::optional<Functor>& functor = call.problem.functor;
  bindings.functor = functor ? &*functor : nullptr;
  if (!functor) return;
  const std::span<const std::byte> given = call.operands.functor_arguments;
  bindings.given.functor_arguments = given.empty() ? functor->arguments : given;
  if (bindings.given.functor_arguments.size() != functor->arguments.size()) {
    fail(Code::invalid_argument, "functor_arguments has ", given.size(), " bytes; expected ",
         functor->arguments.size());
  }
}

/// The addresses in a problem's own views, checked against their bounds.
class OwnOperands {
 public:
  OwnOperands(const Prepared& prepared, const Problem& problem);
  [[nodiscard]] const Operands& get() const { return operands_; }

 private:
  std::array<const void*, kMaxOperands> few_inputs_;
  std::vector<const void*> many_inputs_;
  std::array<void*, kMaxTargets> outputs_;
  Operands operands_;
};

OwnOperands::OwnOperands(const Prepared& prepared, const Problem& problem) {
  const auto address = [](const Footprint& footprint, const auto& view, std::string_view what) {
    footprint.check(view.data, view.bounds, 0, what);
    return +view.data;
  };
  const std::size_t count = problem.inputs.size();
  if (count > few_inputs_.size()) many_inputs_.resize(count);
  const std::span inputs(many_inputs_.empty() ? few_inputs_.data() : many_inputs_.data(), count);
  for (std::size_t i = 0; i < count; ++i) {
    inputs[i] = address(prepared.inputs[i], problem.inputs[i], "input");
  }
  for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
    outputs_[i] = address(prepared.outputs[i], problem.outputs[i], "out");
  }
  operands_.inputs = inputs;
  operands_.outputs = std::span(outputs_).first(problem.outputs.size());
  const Options& options = problem.options;
  if (options.weights) operands_.weights = address(prepared.weights, *options.weights, "weights");
  if (options.where) operands_.where = address(prepared.where, *options.where, "where");
  if (options.addend) operands_.addend = address(prepared.addend, *options.addend, "addend");
  if (problem.grouping)
    operands_.indices = address(prepared.indices, problem.grouping->indices, "indices");
}

}  // namespace

void bind_scalars(const Prepared& prepared, const Call& call, Bindings& bindings) {
  const StandardFloats floats;
  const Program& program = prepared.program;
  const Options& options = call.problem.options;
  for (std::size_t i = 0; i < program.scalars.size(); ++i) {
    bindings.scalars[i] = scalar_value(program.scalars[i], call, prepared.layouts[0].count);
  }
  bindings.ord = options.ord;
  bindings.correction = options.correction;
  bindings.initial = program.initial_inside
                         ? widen_initial(initial_of(call), *program.initial_inside)
                         : math::c128{};
  bindings.carry = call.carry;
}

void bind(const Prepared& prepared, const Call& call, Bindings& bindings) {
  const Options& options = call.problem.options;
  const Operands& operands = call.operands;
  bindings.problem = &call.problem;
  bindings.given = operands;
  if (!options.addend && !operands.outputs.empty()) bindings.given.addend = operands.outputs[0];
  check_addresses(prepared, operands, bindings.given.addend, call.problem);

  bind_scalars(prepared, call, bindings);
  bind_functor(call, bindings);

  bindings.launch = call.launch;
  const std::span<std::byte> workspace = call.launch.workspace;
  if (workspace.data() != nullptr && workspace.size() < prepared.executor->workspace_size()) {
    fail(Code::buffer_too_small, "workspace has ", workspace.size(), " bytes; expected at least ",
         prepared.executor->workspace_size());
  }
  if (call.problem.labels) check_labels(call.problem, operands, call.launch.stream);
  if (options.check_indices && call.problem.grouping && prepared.device.kind == Device::Kind::cuda)
    check_on_gpu(*call.problem.grouping, operands.indices, prepared.layouts[0].count,
                 call.launch.stream);
}

void execute(const Prepared& prepared, const Call& call, Addresses addresses) {
  Bindings bindings;
  bindings.addresses = addresses;
  bind(prepared, call, bindings);
  if (prepared.writes()) prepared.executor->run(bindings);
}

void execute(const Prepared& prepared, const Problem& problem, const Carry* carry,
             Addresses addresses) {
  const OwnOperands operands(prepared, problem);
  const auto map = problem.map.empty() ? nullptr : known_map(problem.map);
  const Launch launch{problem.options.stream, problem.options.workspace};
  execute(prepared, {problem, map ? &map->flat : nullptr, operands.get(), launch, carry},
          addresses);
}

}  // namespace tenfold
