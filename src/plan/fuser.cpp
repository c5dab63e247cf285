#include "plan/fuser.hpp"

#include <map>
#include <set>

#include "base/error.hpp"
#include "plan/finisher.hpp"
#include "plan/graph.hpp"
#include "plan/loader.hpp"
#include "plan/lowering.hpp"
#include "plan/reduce_phase.hpp"
#include "plan/view.hpp"

namespace tenfold {
namespace {

/// Places in `Problem::outputs`.
using Outputs = std::vector<int>;

void check_fused_options(const Problem& problem) {
  const Options& o = problem.options;
  for (const auto& [given, name] : {std::pair{o.mode != Mode::deterministic, "mode"},
                                    {o.initial.has_value(), "initial"},
                                    {o.skip_nan, "skip_nan"},
                                    {o.weights.has_value(), "weights"},
                                    {o.correction != 0, "correction"},
                                    {o.ord != 2, "ord"},
                                    {!is_one(o.alpha), "alpha"},
                                    {!is_zero(o.beta), "beta"},
                                    {o.op_a != Fn::identity, "op_a"},
                                    {o.op_c != Fn::identity, "op_c"},
                                    {o.addend.has_value(), "addend"},
                                    {o.compute.has_value(), "compute"},
                                    {problem.atomic, "atomic"}}) {
    if (given)
      fail(Code::invalid_argument, name, " is set for a fused function; expected its default");
  }
  if (problem.map.empty() || problem.map.size() > kMaxResults ||
      problem.map.size() != problem.outputs.size()) {
    fail(Code::invalid_argument, "map has ", problem.map.size(), " expressions for ",
         problem.outputs.size(), " outputs; expected one for each, and 1 to ", kMaxResults);
  }
}

/// The type in which an apply phase's reducer passes on a value for an output of `dtype`.
DType carried(DType dtype) { return dtype == DType::boolean ? DType::int32 : widened(dtype); }

class Fuser {
 public:
  explicit Fuser(const Request& request)
      : request_(request),
        problem_(request.problem),
        graph_(request),
        row_outputs_(graph_.stages.size()) {}

  Program compile() {
    const auto is_mask = [](const auto& entry) { return entry.node->kind == Node::Kind::mask; };
    if (problem_.options.where && std::ranges::none_of(graph_.map.entries, is_mask))
      fail(Code::invalid_argument,
           "where is given; expected it only for softmax, or in a Reduction");
    for (int i = 0; i < std::ssize(problem_.outputs); ++i) place_output(i);
    for (int stage = 0; stage < last(); ++stage) add_stage(stage);
    for (const auto& [size, outputs] : applied_) add_apply_phase(size, outputs);
    for (const auto& [axes, outputs] : totals_) add_totals(axes, outputs);
    program_.exact = false;
    return std::move(program_);
  }

 private:
  /// Stands for the stage of the phases that follow all reductions.
  [[nodiscard]] int last() const { return static_cast<int>(graph_.stages.size()); }
  [[nodiscard]] int root(int output) const { return graph_.map.roots[output]; }
  /// Whether a phase of `stage` reads an entry, where it would otherwise work it out.
  [[nodiscard]] bool is_earlier(int id, int stage) const {
    return graph_.facts[id].stage >= 0 && graph_.facts[id].stage < stage;
  }

  /// Whether the first stage can write every full-shaped output as it loads, which saves a pass.
  /// Only a field's arithmetic hides the cost of storing element by element.
  [[nodiscard]] bool stores_on_the_way() const {
    int operands = 0;
    for (const ConstView& input : problem_.inputs)
      operands += input.coefficient_stride == 1 ? 1 : info(input.dtype).degree;
    for (int i = 0; i < std::ssize(problem_.outputs); ++i) {
      const View& view = problem_.outputs[i];
      if (view.shape != request_.shape) continue;
      ++operands;
      if (kind(view.dtype) != Kind::field || view.coefficient_stride != 1 ||
          graph_.facts[root(i)].follows_reduction)
        return false;
    }
    return last() > 0 && operands <= kMaxOperands && !overrides().unfused;
  }

  void place_output(int i) {
    const View& output = problem_.outputs[i];
    const Dims& shape = request_.shape;
    const Graph::Facts& facts = graph_.facts[root(i)];
    check_result_type("function", facts.dtype, output.dtype);
    if (graph_.node(root(i)).kind == Node::Kind::total) {
      u64 axes = 0;
      for (int axis = 0; axis < shape.size(); ++axis)
        axes |= u64{output.shape[axis] != shape[axis]} << axis;
      demand(root(i), last());
      return totals_[axes].push_back(i);
    }
    if (output.shape == shape && stores_on_the_way()) return stored_.push_back(i);
    if (output.shape == shape) {
      demand(root(i), last());
      return applied_[info(carried(output.dtype)).size].push_back(i);
    }
    const Dims dropped = result_shape(shape, request_.reduced, false);
    const bool per_row = facts.per_row && last() > 0;
    if (!per_row ||
        (output.shape != dropped && output.shape != result_shape(shape, request_.reduced, true))) {
      fail(Code::invalid_argument, "out has shape ", output.shape, "; expected ", shape,
           per_row ? join(" or ", dropped) : "");
    }
    demand(root(i), std::max(facts.stage, 0));
    row_outputs_[std::max(facts.stage, 0)].push_back(i);
  }

  /// Notes that a phase of `stage` needs an entry, and so what must be fed to it.
  void demand(int id, int stage) {
    if (is_earlier(id, stage)) {
      fed_.emplace(id, -1);
      stage = graph_.facts[id].stage;
    }
    if (!demanded_.emplace(id, stage).second) return;
    for (const int argument : graph_.map.entries[id].arguments()) demand(argument, stage);
  }

  /// The values of some entries, for each element.
  std::vector<Value> load(std::span<const int> ids, int stage, Phase& phase) {
    Loader loader(problem_, program_, phase);
    loader.input(0);  // A layout's order follows from it, and a phase needs an operand.
    const auto outside = [&](int id, Lowering& lowering) -> std::optional<Value> {
      if (is_earlier(id, stage)) {
        const Fed& fed = program_.fed[fed_[id]];
        return Value{loader.operand({Operand::Source::fed, fed.held_in, fed_[id]}).id, fed.dtype};
      }
      switch (const Node& node = graph_.node(id); node.kind) {
        case Node::Kind::input:
          return loader.input(node.code);
        case Node::Kind::mask:
          return loader.mask();
        case Node::Kind::position:
          return loader.operand({Operand::Source::reduced_index, DType::int64});
        case Node::Kind::total:
          return lowering.value(graph_.map.entries[id].ids[0]);
        default:
          return std::nullopt;
      }
    };
    Lowering lowering(problem_, graph_.map, {phase.map, program_.scalars}, outside);
    std::vector<Value> values(ids.size());
    std::ranges::transform(ids, values.begin(), [&](int id) { return lowering.strong(id); });
    return values;
  }

  std::vector<Value> load_outputs(const Outputs& outputs, Phase& phase) {
    std::vector<int> roots;
    for (const int output : outputs) {
      roots.push_back(root(output));
      add_target(phase, Target::Role::output, problem_.outputs[output], output);
    }
    return load(roots, last(), phase);
  }

  void add_stores(Phase& phase) {
    Builder build(phase.map, program_.scalars);
    for (const int output : stored_) {
      const Value value =
          build.cast(load(std::array{root(output)}, 0, phase)[0], problem_.outputs[output].dtype);
      const Value address = Loader(problem_, program_, phase)
                                .operand({Operand::Source::output_address, DType::int64, output});
      build.emit({Instruction::Kind::store, value.dtype, address.id, value.id});
    }
  }

  void add_stage(int stage) {
    const int first = graph_.stages[stage].first;
    const Operation& operation = operation_of(graph_.node(first));
    const Node::Settings& settings = graph_.node(first).settings;
    Phase phase{.reduced = request_.reduced};
    std::vector<int> ids = graph_.stages[stage].operands;
    if (settings.masked) ids.push_back(graph_.mask_of(first));
    std::vector<Value> elements = load(ids, stage, phase);
    if (stage == 0) add_stores(phase);
    std::optional<Value> where;
    if (settings.masked) {
      where = elements.back();
      elements.pop_back();
    }

    Options options{.mode = settings.mode, .skip_nan = settings.skip_nan};
    (operation.takes(kOrd) ? options.ord : options.correction) = settings.parameter;
    const DType element = graph_.element_of(first);
    const DType result = settings.dtype.value_or(result_type(operation, element, 0));
    const Needs needs{request_, operation,
                      options,  settings.masked,
                      element,  settings.mode == Mode::exact ? result : widened(result)};
    const Recipe recipe = add_reducer(needs, elements, where, program_, phase);
    finish_stage(stage, needs, recipe, phase);
    add_phase(recipe, std::move(phase), program_);
  }

  /// Adds the values of each row that follow from a stage's results, and their targets.
  void finish_stage(int stage, const Needs& needs, const Recipe& recipe, Phase& phase) {
    std::vector<int> written;
    for (const int output : row_outputs_[stage]) {
      written.push_back(root(output));
      add_target(phase, Target::Role::output, problem_.outputs[output], output);
    }
    for (auto& [id, place] : fed_) {
      if (graph_.facts[id].stage != stage) continue;
      const DType dtype = graph_.facts[id].dtype;
      const DType held_in = is_inexact(dtype) ? widened(dtype) : dtype;
      place = static_cast<int>(program_.fed.size());
      program_.fed.push_back({dtype, held_in, program_.fed_bytes});
      program_.fed_bytes += (request_.outputs * info(held_in).size + 15) / 16 * 16;
      written.push_back(id);
      add_target(phase, Target::Role::fed, {.dtype = held_in}, place);
    }

    Builder build(phase.finish, program_.scalars);
    const auto read = [&](Target::Role role, const ConstView& view, int place, int offset = -1) {
      return build.emit(
          {Instruction::Kind::operand, view.dtype, add_target(phase, role, view, place), offset});
    };
    const auto outside = [&](int id, Lowering& lowering) -> std::optional<Value> {
      const Node& node = graph_.node(id);
      const DType dtype = graph_.facts[id].dtype;
      if (is_earlier(id, stage))
        return Value{
            read(Target::Role::fed, {.dtype = program_.fed[fed_[id]].held_in}, fed_[id]).id, dtype};
      if (node.kind == Node::Kind::input)
        return read(Target::Role::input, problem_.inputs[node.code], node.code);
      if (node.kind == Node::Kind::pick) {
        const ConstView& view = problem_.inputs[node.code];
        const i64 stride = strides_of(view)[std::countr_zero(request_.reduced)] * info(dtype).size;
        const Value position = lowering.value(graph_.map.entries[id].ids[0]);
        return read(Target::Role::input, view, node.code,
                    build.apply(Fn::multiply, {position, Builder::fixed(stride)}).id);
      }
      if (node.kind != Node::Kind::reduce) return std::nullopt;
      const Value result =
          add_result(needs, recipe, graph_.facts[id].channel, node.result, program_, phase);
      return is_inexact(dtype) ? Value{result.id, dtype} : build.cast(result, dtype);
    };
    Lowering lowering(problem_, graph_.map, build, outside);
    for (std::size_t i = 0; i < written.size(); ++i) {
      const Value value = lowering.value(written[i]);
      phase.targets[i].value = build.cast(value, phase.targets[i].dtype).id;
    }
  }

  void add_apply_phase(int size, const Outputs& outputs) {
    Phase phase{.applies = true};
    phase.reducer = &find_reducer(size == 4 ? "Only<u32>" : size == 8 ? "Only<u64>" : "Only<c128>");
    const std::vector<Value> values = load_outputs(outputs, phase);
    Builder map(phase.map, program_.scalars);
    Builder finish(phase.finish, program_.scalars);
    for (int i = 0; i < std::ssize(values); ++i) {
      const DType dtype = phase.targets[i].dtype;
      // A value that is wider than its carrier is rounded first, so that it is rounded once.
      const bool wider = phase.map[values[i].id].size() > size || is_integral(values[i].dtype);
      const Value value = map.cast(wider ? map.cast(values[i], dtype) : values[i], carried(dtype));
      phase.channels.push_back({value.id, -1});
      phase.targets[i].value =
          finish.cast(finish.emit({Instruction::Kind::result, carried(dtype), i}), dtype).id;
    }
    program_.phases.push_back(std::move(phase));
  }

  void add_totals(u64 axes, const Outputs& outputs) {
    Phase phase{.reduced = axes};
    const std::vector<Value> terms = load_outputs(outputs, phase);
    const Options options;
    const Needs needs{request_, info(Op::sum), options, false, terms[0].dtype, terms[0].dtype};
    const Recipe recipe = add_reducer(needs, terms, std::nullopt, program_, phase);
    Builder build(phase.finish, program_.scalars);
    for (int i = 0; i < std::ssize(terms); ++i) {
      const Value sum = add_result(needs, recipe, i, 0, program_, phase);
      phase.targets[i].value = build.cast(sum, phase.targets[i].dtype).id;
    }
    add_phase(recipe, std::move(phase), program_);
  }

  const Request& request_;
  const Problem& problem_;
  Graph graph_;
  Program program_;
  std::vector<Outputs> row_outputs_;  ///< For each stage.
  Outputs stored_;                    ///< By the first stage's map.
  std::map<int, Outputs> applied_;    ///< By the size of their carrier.
  std::map<u64, Outputs> totals_;     ///< By the axes that they are summed over.
  std::set<std::pair<int, int>> demanded_;
  std::map<int, int> fed_;  ///< Entries, and their places in `Program::fed`.
};

}  // namespace

Program compile_fused(const Request& request) {
  check_fused_options(request.problem);
  return Fuser(request).compile();
}

}  // namespace tenfold
