#include "api/many.hpp"

#include <map>
#include <utility>

#include "api/call.hpp"
#include "base/error.hpp"
#include "cuda/runtime/context.hpp"
#include "plan/groups.hpp"
#include "plan/operations.hpp"

namespace tenfold {
namespace {

using math::TableEntry;

/// Room for any state, and a multiple of every alignment.
constexpr std::size_t kStateRoom = 4 << 10;

/// Whether reducing it whole is reducing so many elements in a row.
bool is_dense(const ConstView& array, bool indexed) {
  const Dims strides = strides_of(array);
  std::vector<std::array<i64, 2>> axes;
  for (int axis = strides.size() - 1; axis >= 0; --axis) {
    if (array.shape[axis] == 0) return true;
    if (array.shape[axis] > 1) axes.push_back({strides[axis], array.shape[axis]});
  }
  if (!indexed) std::ranges::sort(axes);
  i64 expected = info(array.dtype).degree;
  for (const auto [stride, extent] : axes) {
    if (stride != std::exchange(expected, expected * extent)) return false;
  }
  return info(array.dtype).degree == 1 || array.coefficient_stride == 1;
}

void check_many(const Problem& problem) {
  const Grouping& grouping = problem.grouping.value();
  if (const Options& o = problem.options; o.where || o.weights || !is_zero(o.beta)) {
    fail(Code::invalid_argument,
         o.where     ? "where"
         : o.weights ? "weights"
                     : "beta",
         " is given for many arrays; expected none");
  }
  if (grouping.combines && info(problem.op).gives(Result::index)) {
    fail(Code::invalid_argument, "op is ", problem.op,
         " for arrays that are combined; expected one that gives no index");
  }
  for (const ConstView& array : problem.inputs) {
    check_view(array, "an array");
    if (array.device != problem.inputs[0].device) {
      fail(Code::invalid_argument, "an array is on ", array.device, "; expected ",
           problem.inputs[0].device, ", where the first is");
    }
  }
  const Dims shape = grouping.combines ? Dims{} : Dims{grouping.size};
  for (const View& output : problem.outputs) {
    check_view(output, "out");
    check_no_self_overlap(output);
    if (output.shape != shape)
      fail(Code::invalid_argument, "out has shape ", output.shape, "; expected ", shape);
  }
}

class ManyExecutor final : public Executor {
 public:
  ManyExecutor(const Problem& problem, std::string_view architecture)
      : device_(problem.inputs[0].device), combines_(problem.grouping->combines) {
    const bool indexed = info(problem.op).gives(Result::index);
    std::map<DType, std::size_t> tables;
    for (std::size_t i = 0; i < problem.inputs.size(); ++i) {
      const ConstView& array = problem.inputs[i];
      const bool dense = is_dense(array, indexed);
      const std::size_t part =
          dense ? tables.try_emplace(array.dtype, parts_.size()).first->second : parts_.size();
      if (part == parts_.size()) parts_.push_back({i, dense});
      arrays_.push_back({part, element_count(array.shape, "an array")});
    }
    for (const View& output : problem.outputs) {
      dtypes_.push_back(output.dtype);
      strides_.push_back(combines_ ? 0 : strides_of(output)[0] * info(output.dtype).unit());
    }
    const DType common = common_type(problem);
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const Carry carry = carry_of(i, nullptr);
      parts_[i].prepared =
          prepare(problem_of(i, problem, common), architecture, carries() ? &carry : nullptr);
      inner_workspace_ = std::max(inner_workspace_, parts_[i].prepared->executor->workspace_size());
    }
  }

  [[nodiscard]] const Prepared& first() const { return *parts_[0].prepared; }

  void check(const Bindings& bindings) const override {
    for_each_part(bindings, nullptr, &Executor::check);
  }
  void run(const Bindings& bindings) const override {
    if (parts_.size() > 1) check(bindings);  // So that a refusal writes nothing.
    if (!carries()) return for_each_part(bindings, nullptr, &Executor::run);
    if (device_.kind == Device::Kind::cpu) {
      alignas(64) std::array<std::byte, kStateRoom> state;
      return for_each_part(bindings, state.data(), &Executor::run);
    }
    cuda::Context& context = cuda::Context::of(device_.index);
    const cuda::Context::Current current(context, bindings.launch.stream);
    const cuda::Scratch scratch = context.scratch().acquire(bindings.launch, workspace_size());
    auto* const state = reinterpret_cast<std::byte*>(scratch.partials);
    Bindings inner = bindings;
    inner.launch.workspace = {state + kStateRoom, inner_workspace_};
    for_each_part(inner, state, &Executor::run);
  }

  [[nodiscard]] Family family() const override { return first().executor->family(); }
  [[nodiscard]] std::string describe(std::size_t phase) const override {
    return join(first().executor->describe(phase),
                parts_.size() > 1 ? join("; the first of ", parts_.size(), " parts") : "");
  }
  [[nodiscard]] std::size_t workspace_size() const override {
    const bool keeps_state = carries() && device_.kind == Device::Kind::cuda;
    return inner_workspace_ + (keeps_state ? kStateRoom + alignof(std::max_align_t) : 0);
  }
  [[nodiscard]] std::string compile(Artifact artifact, const Bindings& whole) const override {
    const Carry carry = carry_of(0, nullptr);
    Bindings bindings = whole;
    bindings.carry = carries() ? &carry : nullptr;
    return first().executor->compile(artifact, bindings);
  }
  void precompile(const std::filesystem::path& folder) const override {
    for (const Part& part : parts_) part.prepared->executor->precompile(folder);
  }

 private:
  struct Part {
    std::size_t array;  ///< Its first.
    bool is_table;
    std::shared_ptr<const Prepared> prepared{};
  };
  struct Array {
    std::size_t part;
    i64 elements;
  };

  /// Whether one state passes from part to part.
  [[nodiscard]] bool carries() const { return combines_ && parts_.size() > 1; }
  [[nodiscard]] Carry carry_of(std::size_t part, void* state) const {
    if (part + 1 == parts_.size()) return {.prior = state, .resumes = true};
    return {.sink = part == 0 ? Sink::keep : Sink::merge, .states = state, .dtypes = dtypes_};
  }

  [[nodiscard]] Problem problem_of(std::size_t index, const Problem& whole, DType common) const {
    const Part& part = parts_[index];
    ConstView input = whole.inputs[part.array];
    Problem problem{.op = whole.op, .outputs = whole.outputs, .options = whole.options};
    if (part.is_table) {
      i64 elements = 0;
      for (const Array& array : arrays_) elements += array.part == index ? array.elements : 0;
      input = {.dtype = input.dtype, .shape = {elements}, .device = device_};
      problem.grouping = {Grouping::Kind::table, {}, std::ssize(arrays_), combines_};
    } else {
      for (View& output : problem.outputs) output.shape = output.strides = {};
    }
    problem.inputs = {input};
    problem.axes = all_axes(input.shape.size());
    if (carries() && input.dtype != common) problem.map = {Expr::input(0).cast(common)};
    if (carries() && index + 1 != parts_.size()) problem.outputs.clear();
    return problem;
  }

  void for_each_part(const Bindings& whole, void* state,
                     void (Executor::*step)(const Bindings&) const) const {
    std::vector<TableEntry> table;
    std::array<void*, 2> outputs{};
    for (std::size_t index = 0; index < parts_.size(); ++index) {
      const Part& part = parts_[index];
      table.clear();
      i64 start = 0;
      for (std::size_t i = 0; part.is_table && i < arrays_.size(); ++i) {
        const bool own = arrays_[i].part == index;
        table.push_back(
            {own ? reinterpret_cast<i64>(whole.given.inputs[i]) : TableEntry::kSkipped, start});
        start += own ? arrays_[i].elements : 0;
      }
      table.push_back({TableEntry::kSkipped, start});
      for (std::size_t i = 0; i < strides_.size(); ++i)
        outputs[i] = static_cast<char*>(whole.given.outputs[i]) +
                     (part.is_table ? 0 : strides_[i] * static_cast<i64>(part.array));

      const Carry carry = carry_of(index, state);
      Bindings bindings = whole;
      bindings.given.inputs = whole.given.inputs.subspan(part.array, 1);
      bindings.given.outputs = std::span(outputs).first(strides_.size());
      bindings.table = table;
      bind_scalars(
          *part.prepared,
          {*whole.problem, nullptr, bindings.given, whole.launch, carries() ? &carry : nullptr},
          bindings);
      (part.prepared->executor.get()->*step)(bindings);
    }
  }

  Device device_;
  bool combines_;
  std::vector<Part> parts_;
  std::vector<Array> arrays_;
  std::vector<DType> dtypes_;  ///< Of the outputs.
  std::vector<i64> strides_;
  std::size_t inner_workspace_ = 0;
};

}  // namespace

void plan_many(const Problem& problem, std::string_view architecture, Prepared& prepared) {
  const std::vector<DType> natural = result_types(problem);
  if (problem.outputs.size() != natural.size())
    fail(Code::invalid_argument, problem.op, " is given ", problem.outputs.size(),
         " outputs; expected ", natural.size());
  check_many(problem);
  auto executor = std::make_unique<ManyExecutor>(problem, architecture);
  prepared.device = executor->first().device;
  prepared.program = executor->first().program;
  prepared.layouts = executor->first().layouts;
  prepared.executor = std::move(executor);
}

}  // namespace tenfold
