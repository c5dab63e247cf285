#include "tenfold/plan.hpp"

#include <mutex>

#include "api/call.hpp"
#include "base/error.hpp"
#include "base/standard_floats.hpp"
#include "plan/order.hpp"
#include "plan/recipe.hpp"

namespace tenfold {

struct Plan::Impl {
  Problem problem;
  FlatExpr map;
  std::string architecture;
  std::shared_ptr<const Prepared> prepared;
  /// For runs whose numbers need other code than the problem's own, by `form_of`.
  mutable std::array<std::shared_ptr<const Prepared>, 16> variants;
  mutable std::mutex mutex;

  Impl(const Problem& source, std::string_view architecture)
      : problem(source),
        map(problem.map),
        architecture(architecture),
        prepared(prepare(problem, architecture)) {}

  /// All that a program takes from a run's alpha, beta and initial.
  [[nodiscard]] int form_of(const Operands& run) const {
    const Options& own = problem.options;
    const Scalar& beta = run.beta != nullptr ? *run.beta : own.beta;
    return (is_one(run.alpha != nullptr ? *run.alpha : own.alpha) ? 1 : 0) |
           (is_zero(beta) ? 2 : 0) | (is_one(beta) ? 4 : 0) |
           (run.initial != nullptr || own.initial ? 8 : 0);
  }

  const Prepared& prepared_for(const Operands& run) const {
    if (run.alpha == nullptr && run.beta == nullptr && run.initial == nullptr) return *prepared;
    const StandardFloats floats;
    if (form_of(run) == form_of({})) return *prepared;
    const std::scoped_lock lock(mutex);
    std::shared_ptr<const Prepared>& variant = variants[form_of(run)];
    if (variant) return *variant;
    Problem other = problem;
    if (run.alpha != nullptr) other.options.alpha = *run.alpha;
    if (run.beta != nullptr) other.options.beta = *run.beta;
    if (run.initial != nullptr) other.options.initial = *run.initial;
    variant = prepare(other, architecture);
    return *variant;
  }

  void call(const Operands& operands, const Launch& launch, bool runs) const {
    const Prepared& chosen = prepared_for(operands);
    Bindings bindings;
    bind(chosen, {problem, &map, operands, launch}, bindings);
    if (!chosen.writes()) return;
    runs ? chosen.executor->run(bindings) : chosen.executor->check(bindings);
  }

  void call(const ConstView& x, const View& y, const Launch& launch, bool runs) const {
    if (problem.inputs.size() != 1 || problem.outputs.size() != 1) {
      fail(Code::invalid_argument, "the plan has ", problem.inputs.size(), " inputs and ",
           problem.outputs.size(), " outputs; expected one of each, or else Operands");
    }
    check_match(x, problem.inputs[0], "input");
    check_match(y, problem.outputs[0], "out");
    prepared->inputs[0].check(x.data, x.bounds, 0, "input");
    prepared->outputs[0].check(y.data, y.bounds, 0, "out");
    const Options& options = problem.options;
    call({.inputs = {&x.data, 1},
          .outputs = {&y.data, 1},
          .where = options.where ? options.where->data : nullptr,
          .addend = options.addend ? options.addend->data : nullptr,
          .indices = problem.grouping ? problem.grouping->indices.data : nullptr,
          .weights = options.weights ? options.weights->data : nullptr},
         launch, runs);
  }

  static bool matches(const ConstView& a, const ConstView& b) {
    return a.dtype == b.dtype && a.device == b.device && a.shape == b.shape &&
           a.coefficient_stride == b.coefficient_stride &&
           (a.strides == b.strides || strides_of(a) == strides_of(b));
  }

  void check_match(const ConstView& view, const ConstView& planned, std::string_view what) const {
    if (matches(view, planned)) return;
    for (const auto& [given, lowered] : problem.rearranged) {
      if (matches(view, given) && matches(lowered, planned)) return;
    }
    fail(Code::invalid_argument, what, " is ", view.dtype, view.shape, " with strides ",
         view.strides, " on ", view.device, "; expected the plan's ", planned.dtype, planned.shape,
         " with strides ", strides_of(planned), " on ", planned.device);
  }
};

Plan::Plan(const Problem& problem, std::string_view architecture)
    : impl_(std::make_shared<const Impl>(problem, architecture)) {}

void Plan::run(const ConstView& x, const View& y, const Launch& launch) const {
  impl_->call(x, y, launch, true);
}
void Plan::run(const Operands& operands, const Launch& launch) const {
  impl_->call(operands, launch, true);
}
void Plan::check(const ConstView& x, const View& y, const Launch& launch) const {
  impl_->call(x, y, launch, false);
}
void Plan::check(const Operands& operands, const Launch& launch) const {
  impl_->call(operands, launch, false);
}

std::size_t Plan::workspace_size() const { return impl_->prepared->executor->workspace_size(); }

Guarantee Plan::guarantee() const {
  const Program& program = impl_->prepared->program;
  const Phase& last = program.phases.back();
  const bool ordered = last.sink != Sink::add || !is_inexact(last.targets[0].dtype);
  return {program.accumulator, ordered, ordered, ordered && program.exact};
}

std::string_view Plan::kernel() const { return name(impl_->prepared->executor->family()); }

std::string Plan::describe() const {
  const Prepared& prepared = *impl_->prepared;
  const Guarantee promise = guarantee();
  const std::vector<Phase>& phases = prepared.program.phases;
  std::string text =
      join(impl_->problem.fused ? "phases" : name(impl_->problem), " on ", prepared.device,
           !impl_->problem.fused || phases.size() == 1 ? ""
           : prepared.executor->fuses()                ? ", fused"
                                                       : ", one by one");
  for (std::size_t i = 0; i < phases.size(); ++i) {
    text += phases[i].repairs
                ? (prepared.executor->fuses() ? ", fused with its repair" : ", then repair")
                : join("\n  layout:    ", tenfold::describe(prepared.layouts[i].axes),
                       "\n  reducer:   ", phases[i].applies ? "none" : phases[i].reducer->name,
                       "\n  kernel:    ", prepared.executor->describe(i));
  }
  return join(text, "\n  workspace: ", workspace_size(), " bytes\n  guarantee: ",
              promise.exact           ? "exact"
              : promise.deterministic ? "deterministic, batch-invariant"
                                      : "unordered");
}

std::string Plan::compile(Artifact artifact) const {
  std::vector<const void*> inputs;
  for (const ConstView& input : impl_->problem.inputs) inputs.push_back(input.data);
  std::vector<void*> outputs;
  for (const View& output : impl_->problem.outputs) outputs.push_back(output.data);
  Bindings bindings{};
  bindings.given = {.inputs = inputs, .outputs = outputs};
  return impl_->prepared->executor->compile(artifact, bindings);
}

void Plan::precompile(const std::filesystem::path& folder) const {
  impl_->prepared->executor->precompile(folder);
}

}  // namespace tenfold
