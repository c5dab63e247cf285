#include "api/engine.hpp"

#include <pthread.h>

#include <cmath>

#include "api/many.hpp"
#include "base/error.hpp"
#include "base/lru_cache.hpp"
#include "base/standard_floats.hpp"
#include "cpu/executor.hpp"
#include "cpu/groups.hpp"
#include "cpu/order.hpp"
#include "cuda/executor.hpp"
#include "cuda/groups.hpp"
#include "cuda/order.hpp"
#include "plan/groups.hpp"
#include "plan/recipe.hpp"

namespace tenfold {
namespace {

constexpr std::size_t kCachedPlans = 1024;
constexpr std::size_t kKnownMaps = 32;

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
  void add_map(const FlatExpr& map);
  void add_problem(const Problem& problem);

 private:
  void add_options(const Options& options);

  std::string& bytes_;
};

void Key::add_options(const Options& options) {
  const double ord = options.ord;
  const bool special_ord = (ord >= 0 && ord <= 4 && ord == std::trunc(ord)) || !std::isfinite(ord);
  add(options.mode, options.where.has_value(), options.initial.has_value(), options.skip_nan,
      math::bits(special_ord ? ord : 0.5), std::isnan(options.correction), is_one(options.alpha),
      is_zero(options.beta), is_one(options.beta), options.op_a, options.op_c,
      options.addend.has_value(), options.compute.has_value(),
      options.compute.value_or(DType::boolean), options.parameters.size(), options.alignment,
      options.blocks, options.workspace_limit, options.weights.has_value());
  if (options.weights) add_view(*options.weights);
  if (options.where) add_view(*options.where);
  if (options.addend) add_view(*options.addend);
  for (const Scalar& parameter : options.parameters) add(parameter.kind(), parameter.field());
}

void Key::add_map(const FlatExpr& map) {
  add(map.entries.size());
  for (const auto& [node, ids] : map.entries) {
    add(node->kind, node->code, node->constant.kind(), node->constant.field(), ids[0], ids[1],
        ids[2], node->relaxed);
    if (node->kind != Node::Kind::reduce) continue;
    const auto& [mode, masked, skip_nan, parameter, dtype] = node->settings;
    add(node->result, mode, masked, skip_nan, math::bits(parameter), dtype.has_value(),
        dtype.value_or(DType::boolean));
  }
  for (const int root : map.roots) add(root);
}

void Key::add_problem(const Problem& problem) {
  add(problem.op, problem.inputs.size(), problem.outputs.size(), problem.map.size(),
      problem.functor.has_value(), problem.atomic, problem.fused, problem.grouping.has_value(),
      problem.ordering.has_value());
  if (const auto& grouping = problem.grouping) {
    add(grouping->kind, grouping->size, grouping->combines);
    add_view(grouping->indices);
  }
  if (const auto& ordering = problem.ordering) {
    add(ordering->kind, ordering->include_initial, ordering->reverse, ordering->k,
        ordering->largest, ordering->sorted, ordering->method, ordering->stacked,
        ordering->q.size());
    for (const double q : ordering->q) add(math::bits(q));
  }
  add_dims(problem.axes);
  for (const ConstView& input : problem.inputs) add_view(input);
  for (const View& output : problem.outputs) add_view(output);
  add_options(problem.options);
  if (!problem.map.empty()) add_text(known_map(problem.map)->key);
  if (const auto& functor = problem.functor) {
    add(functor->dtype, functor->width, functor->cpu || functor->cpu_with_arguments,
        functor->arguments.size(), functor->shared_bytes);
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

void plan_phases(const Request& request, std::string_view architecture, Prepared& prepared) {
  prepared.device = request.device;
  prepared.program = compile_program(request);
  const Program& program = prepared.program;
  for (const Phase& phase : program.phases)
    prepared.layouts.push_back(make_layout(request, program, phase, request.shape));
  const bool grouped = request.problem.grouping.has_value();
  const bool ordered = request.problem.ordering.has_value();
  if (request.device.kind == Device::Kind::cuda) {
    prepared.executor = grouped   ? cuda::make_group_executor(request, program, architecture)
                        : ordered ? cuda::make_order_executor(request, program, architecture)
                                  : std::make_unique<cuda::Executor>(
                                        request, program, prepared.layouts, architecture);
  } else if (architecture.empty()) {
    prepared.executor = grouped   ? cpu::make_group_executor(request, program)
                        : ordered ? cpu::make_order_executor(request, program)
                                  : cpu::make_executor(request, program, prepared.layouts);
  } else {
    fail(Code::invalid_argument, "architecture is ", architecture,
         " for views on the CPU; expected views on a CUDA device");
  }
}

std::shared_ptr<const Prepared> plan(const Problem& problem, std::string_view architecture,
                                     const Carry* carry) {
  auto prepared = std::make_shared<Prepared>();
  const bool many = problem.grouping && problem.grouping->kind == Grouping::Kind::arrays;
  many ? plan_many(problem, architecture, *prepared)
       : plan_phases(Request(problem, carry), architecture, *prepared);
  for (const ConstView& input : problem.inputs) prepared->inputs.emplace_back(input);
  for (const View& output : problem.outputs) prepared->outputs.emplace_back(output);
  if (problem.options.weights) prepared->weights = Footprint(*problem.options.weights);
  if (problem.options.where) prepared->where = Footprint(*problem.options.where);
  if (prepared->program.phases.back().find(Target::Role::addend) >= 0) {
    prepared->addend = Footprint(problem.options.addend.value_or(problem.outputs[0]));
  }
  if (problem.grouping && problem.grouping->kind < Grouping::Kind::arrays)
    prepared->indices = Footprint(problem.grouping->indices);
  return prepared;
}

}  // namespace

std::shared_ptr<const KnownMap> known_map(const std::vector<Expr>& map) {
  thread_local LruCache<const KnownMap> known(kKnownMaps);
  thread_local std::string addresses;
  Key roots(addresses);
  for (const Expr& root : map) roots.add(reinterpret_cast<std::intptr_t>(&root.node()));
  return known.get(addresses, [&] {
    auto made = std::make_shared<KnownMap>(KnownMap{map, FlatExpr(map)});
    Key(made->key).add_map(made->flat);
    return made;
  });
}

std::string key_of(const Problem& problem) {
  std::string bytes;
  Key(bytes).add_problem(problem);
  return bytes;
}

std::shared_ptr<const Prepared> prepare(const Problem& problem, std::string_view architecture,
                                        const Carry* carry) {
  const StandardFloats floats;
  thread_local std::string bytes;
  Key key(bytes);
  key.add_problem(problem);
  key.add_text(architecture);
  const Overrides& forced = overrides();
  key.add(forced.family, forced.splits, forced.skip_fast_pass, forced.wide_indices, forced.streams,
          forced.instruction_set, forced.unfused);
  key.add_text({reinterpret_cast<const char*>(forced.knobs.data()), sizeof forced.knobs});
  if (carry != nullptr) {
    key.add(carry->sink, carry->resumes);
    key.add_dims(carry->extents);
    for (const DType dtype : carry->dtypes) key.add(dtype);
  }
  return cache().get(bytes, [&] { return plan(problem, architecture, carry); });
}

}  // namespace tenfold
