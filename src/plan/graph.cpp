#include "plan/graph.hpp"

#include "base/error.hpp"
#include "plan/lowering.hpp"

namespace tenfold {
namespace {

std::span<const int> operands_of(const FlatExpr::Entry& reduction) {
  return reduction.arguments().first(operation_of(*reduction.node).inputs());
}

DType reduced_type(const FlatExpr::Entry& entry, Lowering& lowering) {
  const Node& node = *entry.node;
  const Operation& operation = operation_of(node);
  if (node.settings.masked) {
    if (const DType mask = lowering.value(entry.arguments().back()).dtype; mask != DType::boolean)
      fail(Code::invalid_type, "where has type ", mask, "; expected bool");
  }
  const std::span<const int> operands = operands_of(entry);
  const DType element =
      promote(lowering.value(operands.front()).dtype, lowering.value(operands.back()).dtype);
  std::vector<DType> natural(operation.result_count());
  for (int i = 0; i < std::ssize(natural); ++i) natural[i] = result_type(operation, element, i);
  if (!node.settings.dtype) return natural[node.result];
  check_result_type(operation.name, natural[0], *node.settings.dtype);
  return with_type(operation, natural, *node.settings.dtype)[node.result];
}

/// The type of each entry, found by writing code that is then dropped.
std::vector<DType> entry_types(const Problem& problem, const FlatExpr& map) {
  Instructions code;
  std::vector<ScalarSlot> scalars;
  Builder build(code, scalars);
  const auto outside = [&](int id, Lowering& lowering) -> std::optional<Value> {
    const FlatExpr::Entry& entry = map.entries[id];
    const auto any = [&](DType dtype) {
      return build.emit({Instruction::Kind::operand, dtype, id});
    };
    switch (entry.node->kind) {
      case Node::Kind::input:
      case Node::Kind::pick:
        return any(problem.inputs[checked_index(*entry.node, problem.inputs.size())].dtype);
      case Node::Kind::reduce:
        return any(reduced_type(entry, lowering));
      case Node::Kind::mask:
        return any(DType::boolean);
      case Node::Kind::position:
        return any(DType::int64);
      case Node::Kind::total:
        return lowering.value(entry.ids[0]);
      default:
        return std::nullopt;
    }
  };
  Lowering lowering(problem, map, build, outside);
  std::vector<DType> types(map.entries.size());
  for (int id = 0; id < std::ssize(types); ++id) types[id] = lowering.value(id).dtype;
  return types;
}

}  // namespace

std::vector<DType> fused_types(const Problem& problem) {
  const FlatExpr map(problem.map);
  const std::vector<DType> all = entry_types(problem, map);
  std::vector<DType> types(map.roots.size());
  std::ranges::transform(map.roots, types.begin(), [&](int root) { return all[root]; });
  return types;
}

Graph::Graph(const Request& request) : map(request.problem.map) {
  for (const DType dtype : entry_types(request.problem, map)) facts.push_back({dtype});
  gather_stages();
  for (int id = 0; id < std::ssize(facts); ++id) {
    Facts& own = facts[id];
    const Node::Kind kind = node(id).kind;
    own.follows_reduction = kind == Node::Kind::reduce;
    if (kind == Node::Kind::reduce) continue;
    own.per_row = kind == Node::Kind::input
                      ? request.is_per_row(request.problem.inputs[node(id).code])
                      : kind <= Node::Kind::apply || kind == Node::Kind::pick;
    // What follows from a row's own inputs alone is worked out with the first reduction.
    own.stage = kind == Node::Kind::pick ? 0 : -1;
    for (const int argument : map.entries[id].arguments()) {
      const bool reads_row = node(argument).kind == Node::Kind::input && !stages.empty();
      own.per_row &= facts[argument].per_row;
      own.follows_reduction |= facts[argument].follows_reduction;
      own.stage = std::max({own.stage, facts[argument].stage, reads_row ? 0 : -1});
    }
    if (!own.per_row) own.stage = -1;
  }
}

DType Graph::element_of(int id) const {
  const std::span<const int> operands = operands_of(map.entries[id]);
  return promote(facts[operands.front()].dtype, facts[operands.back()].dtype);
}

/// A reduction runs as early as it can, or as late: whichever lets more of them share passes.
void Graph::gather_stages() {
  const auto own = [&](int id) { return node(id).kind == Node::Kind::reduce ? 1 : 0; };
  std::vector<int> earliest(facts.size());
  for (int id = 0; id < std::ssize(facts); ++id) {
    for (const int argument : map.entries[id].arguments())
      earliest[id] = std::max(earliest[id], earliest[argument]);
    earliest[id] += own(id);
  }
  std::vector<int> latest(facts.size(), std::ranges::max(earliest));
  for (auto id = static_cast<int>(facts.size()) - 1; id >= 0; --id) {
    for (const int argument : map.entries[id].arguments())
      latest[argument] = std::min(latest[argument], latest[id] - own(id));
  }
  const std::size_t early = gather_stages(earliest);
  if (gather_stages(latest) >= early) gather_stages(earliest);
}

std::size_t Graph::gather_stages(std::span<const int> rounds) {
  stages.clear();
  for (int round = 1; round <= std::ranges::max(rounds); ++round) {
    const std::size_t first_open = stages.size();
    for (int id = 0; id < std::ssize(rounds); ++id) {
      if (node(id).kind == Node::Kind::reduce && rounds[id] == round) join_stage(id, first_open);
    }
  }
  return stages.size();
}

void Graph::join_stage(int id, std::size_t first_open) {
  const std::span<const int> own = operands_of(map.entries[id]);
  const auto takes = [&](const Stage& stage) {
    const Node& other = node(stage.first);
    const bool has_room = own.size() == 1 && stage.operands.size() < kMaxResults;
    return other.code == node(id).code && other.settings == node(id).settings &&
           mask_of(stage.first) == mask_of(id) && element_of(stage.first) == element_of(id) &&
           (has_room || std::ranges::equal(stage.operands, own));
  };
  auto stage = std::find_if(stages.begin() + static_cast<i64>(first_open), stages.end(), takes);
  if (stage == stages.end()) stage = stages.insert(stage, {id, {own.begin(), own.end()}});
  std::vector<int>& operands = stage->operands;
  facts[id].stage = static_cast<int>(stage - stages.begin());
  facts[id].channel = static_cast<int>(std::ranges::find(operands, own[0]) - operands.begin());
  if (facts[id].channel == std::ssize(operands)) operands.push_back(own[0]);
}

}  // namespace tenfold
