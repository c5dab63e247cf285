#include "api/engine.hpp"

#include <pthread.h>

#include <cmath>
#include <cstring>

#include "cpu/executor.hpp"
#include "cuda/executor.hpp"
#include "plan/error.hpp"
#include "plan/lru_cache.hpp"
#include "plan/recipe.hpp"

namespace tenfold {
namespace {

constexpr std::size_t kCachedPlans = 1024;

/// Writes all that a plan depends on. Addresses are left out: a plan has a kernel for aligned
/// pointers and one for the rest, and each run picks between them.
class Key {
 public:
  explicit Key(std::string& bytes) : bytes_(bytes) { bytes_.clear(); }

  template <class... Values>
  void add(const Values&... values) {
    const std::array words{static_cast<i64>(values)...};
    bytes_.append(reinterpret_cast<const char*>(words.data()), sizeof words);
  }
  void add_dims(const Dims& dims) {
    add(dims.size());
    bytes_.append(reinterpret_cast<const char*>(dims.begin()), dims.size() * sizeof(i64));
  }
  void add_text(std::string_view text) {
    add(text.size());
    bytes_.append(text);
  }
  template <class Void>
  void add_view(const BasicView<Void>& view) {
    add(view.dtype, view.device.kind, view.device.index, view.coefficient_stride);
    add_dims(view.shape);
    add_dims(view.strides);
  }
  void add_problem(const Problem& problem);

 private:
  void add_options(const Options& options);

  std::string& bytes_;
};

void Key::add_options(const Options& options) {
  const double ord = options.ord;
  const bool special_ord = ord == 0 || ord == 1 || ord == 2 || !std::isfinite(ord);
  add(options.mode, options.where.has_value(), options.initial.has_value(), options.skip_nan,
      math::bits(special_ord ? ord : 3.0), std::isnan(options.correction), is_one(options.alpha),
      is_zero(options.beta), is_one(options.beta), options.op_a, options.op_c,
      options.addend.has_value(), options.compute.has_value(),
      options.compute.value_or(DType::boolean), options.parameters.size(), options.alignment,
      options.blocks, options.workspace_limit);
  if (options.where) add_view(*options.where);
  if (options.addend) add_view(*options.addend);
  for (const Scalar& parameter : options.parameters) add(parameter.kind(), parameter.field());
}

void Key::add_problem(const Problem& problem) {
  add(problem.op, problem.inputs.size(), problem.outputs.size(), problem.map.size(),
      problem.functor.has_value(), problem.atomic);
  add_dims(problem.axes);
  for (const ConstView& input : problem.inputs) add_view(input);
  for (const View& output : problem.outputs) add_view(output);
  add_options(problem.options);
  const FlatExpr map(problem.map);
  add(map.entries.size());
  for (const auto& [node, ids] : map.entries) {
    add(node->kind, node->code, node->constant.kind(), node->constant.field(), ids[0], ids[1],
        ids[2]);
  }
  for (const int root : map.roots) add(root);
  if (const auto& functor = problem.functor) {
    add(functor->dtype, functor->width, static_cast<bool>(functor->cpu), functor->arguments.size(),
        functor->shared_bytes);
    add_dims(functor->shape);
    add_text(functor->cuda);
  }
}

LruCache<const Prepared>& cache() {
  // Never destroyed: other threads may still be running plans as the process exits.
  static auto* const instance = [] {
    const auto unlock = [] { cache().mutex().unlock(); };
    pthread_atfork([] { cache().mutex().lock(); }, unlock, unlock);
    return new LruCache<const Prepared>(kCachedPlans);
  }();
  return *instance;
}

std::shared_ptr<const Prepared> plan(const Request& request, std::string_view architecture,
                                     std::span<const DType> dtypes) {
  const Problem& problem = request.problem;
  std::vector<DType> result_dtypes(dtypes.begin(), dtypes.end());
  for (const View& output : problem.outputs) result_dtypes.push_back(output.dtype);

  auto prepared = std::make_shared<Prepared>();
  prepared->device = request.device;
  prepared->program = compile_program(request, result_dtypes);
  prepared->layout = make_layout(request, prepared->program);
  for (const ConstView& input : problem.inputs) prepared->inputs.emplace_back(input);
  for (const View& output : problem.outputs) prepared->outputs.emplace_back(output);
  if (problem.options.where) prepared->where = Footprint(*problem.options.where);
  if (prepared->program.find(Target::Role::addend) >= 0) {
    prepared->addend = Footprint(problem.options.addend.value_or(problem.outputs[0]));
  }
  if (request.device.kind == Device::Kind::cuda) {
    prepared->executor = std::make_unique<cuda::Executor>(request, prepared->program,
                                                          prepared->layout, architecture);
  } else if (architecture.empty()) {
    prepared->executor = cpu::make_executor(request, prepared->program, prepared->layout);
  } else {
    fail(Code::invalid_argument, "architecture is ", architecture,
         " for views on the CPU; expected views on a CUDA device");
  }
  return prepared;
}

void check_addresses(const Prepared& prepared, const Operands& operands, const void* addend,
                     std::size_t alignment) {
  if (operands.inputs.size() != prepared.inputs.size() ||
      operands.outputs.size() != prepared.outputs.size()) {
    fail(Code::invalid_argument, "there are ", operands.inputs.size(), " inputs and ",
         operands.outputs.size(), " outputs; expected ", prepared.inputs.size(), " and ",
         prepared.outputs.size());
  }
  for (std::size_t i = 0; i < prepared.inputs.size(); ++i) {
    prepared.inputs[i].check(operands.inputs[i], {}, alignment, "input");
  }
  prepared.where.check(operands.where, {}, 0, "where");
  prepared.addend.check(addend, {}, alignment, "addend");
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
      check_apart(prepared.inputs[j], operands.inputs[j], "the input");
    }
    for (std::size_t j = 0; j < i; ++j)
      check_apart(prepared.outputs[j], operands.outputs[j], "another output");
    check_apart(prepared.where, operands.where, "where");
    if (addend != data || prepared.addend != output) check_apart(prepared.addend, addend, "addend");
  }
}

Element scalar_value(const ScalarSlot& slot, const Call& call, i64 count) {
  const Options& options = call.problem.options;
  const std::span<const Scalar> parameters =
      call.operands.parameters.empty() ? options.parameters : call.operands.parameters;
  switch (slot.source) {
    case ScalarSlot::Source::parameter:
      if (parameters.size() != options.parameters.size()) {
        fail(Code::invalid_argument, "there are ", parameters.size(), " parameters; expected ",
             options.parameters.size());
      }
      return encode(parameters[slot.index], slot.dtype, "a parameter");
    case ScalarSlot::Source::constant:
      return encode(call.map.entries[slot.index].node->constant, slot.dtype, "a constant");
    case ScalarSlot::Source::alpha:
      return encode(options.alpha, slot.dtype, "alpha");
    case ScalarSlot::Source::beta:
      return encode(options.beta, slot.dtype, "beta");
    case ScalarSlot::Source::initial:
      return encode(options.initial.value_or(0), slot.dtype, "initial");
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
  bindings.functor_arguments = given.empty() ? functor->arguments : given;
  if (bindings.functor_arguments.size() != functor->arguments.size()) {
    fail(Code::invalid_argument, "functor_arguments has ", given.size(), " bytes; expected ",
         functor->arguments.size());
  }
}

}  // namespace

std::shared_ptr<const Prepared> prepare(const Problem& problem, std::string_view architecture,
                                        const Carry* carry, std::span<const DType> dtypes) {
  thread_local std::string bytes;
  Key key(bytes);
  key.add_problem(problem);
  key.add_text(architecture);
  const Overrides& forced = overrides();
  key.add(forced.family, forced.splits, forced.skip_fast_pass, forced.wide_indices, forced.streams,
          forced.instruction_set);
  key.add_text({reinterpret_cast<const char*>(forced.knobs.data()), sizeof forced.knobs});
  if (carry != nullptr) {
    key.add(carry->sink, carry->resumes);
    key.add_dims(carry->extents);
    for (const DType dtype : dtypes) key.add(dtype);
  }
  return cache().get(bytes, [&] { return plan(Request(problem, carry), architecture, dtypes); });
}

void bind(const Prepared& prepared, const Call& call, Bindings& bindings) {
  const Program& program = prepared.program;
  const Options& options = call.problem.options;
  const Operands& operands = call.operands;
  const void* const addend =
      options.addend || operands.outputs.empty() ? operands.addend : operands.outputs[0];
  check_addresses(prepared, operands, addend, options.alignment);

  for (std::size_t i = 0; i < program.operands.size(); ++i) {
    const Operand& operand = program.operands[i];
    const void* const data = operand.is_index() ? nullptr
                             : operand.source == Operand::Source::where
                                 ? operands.where
                                 : operands.inputs[operand.input];
    bindings.operands[i] = static_cast<const char*>(data) + prepared.layout.operand_offsets[i];
  }
  for (std::size_t i = 0; i < program.targets.size(); ++i) {
    const Target::Role role = program.targets[i].role;
    const void* const data = role == Target::Role::output   ? operands.outputs[i]
                             : role == Target::Role::addend ? addend
                             : role == Target::Role::states ? call.carry->states
                                                            : call.carry->prior;
    // The addend and the prior states are only read.
    bindings.targets[i] =
        static_cast<char*>(const_cast<void*>(data)) + prepared.layout.target_offsets[i];
  }
  for (std::size_t i = 0; i < program.scalars.size(); ++i) {
    bindings.scalars[i] = scalar_value(program.scalars[i], call, prepared.layout.count);
  }
  bindings.arguments = program.arguments;
  bindings.arguments.parameter =
      call.problem.op == Op::vector_norm ? options.ord : options.correction;
  if (program.initial_inside && options.initial) {
    bindings.arguments.initial = widen_initial(*options.initial, *program.initial_inside);
  }
  bindings.first_index = call.carry != nullptr ? call.carry->first_index : 0;
  bind_functor(call, bindings);

  bindings.launch = call.launch;
  const std::span<std::byte> workspace = call.launch.workspace;
  if (workspace.data() != nullptr && workspace.size() < prepared.executor->workspace_size()) {
    fail(Code::buffer_too_small, "workspace has ", workspace.size(), " bytes; expected at least ",
         prepared.executor->workspace_size());
  }
}

OwnOperands::OwnOperands(const Prepared& prepared, const Problem& problem) {
  const auto address = [](const Footprint& footprint, const auto& view, std::string_view what) {
    footprint.check(view.data, view.bounds, 0, what);
    return view.data;
  };
  for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
    inputs_[i] = address(prepared.inputs[i], problem.inputs[i], "input");
  }
  for (std::size_t i = 0; i < problem.outputs.size(); ++i) {
    outputs_[i] = address(prepared.outputs[i], problem.outputs[i], "out");
  }
  operands_.inputs = std::span(inputs_).first(problem.inputs.size());
  operands_.outputs = std::span(outputs_).first(problem.outputs.size());
  const Options& options = problem.options;
  if (options.where) operands_.where = address(prepared.where, *options.where, "where");
  if (options.addend) operands_.addend = address(prepared.addend, *options.addend, "addend");
}

void execute(const Prepared& prepared, const Problem& problem, const Carry* carry,
             Addresses addresses) {
  const OwnOperands operands(prepared, problem);
  const FlatExpr map(problem.map);
  const Launch launch{problem.options.stream, problem.options.workspace};
  Bindings bindings;
  bindings.addresses = addresses;
  bind(prepared, {problem, map, operands.get(), launch, carry}, bindings);
  if (prepared.layout.outputs != 0) prepared.executor->run(bindings);
}

}  // namespace tenfold
