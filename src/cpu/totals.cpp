#include "cpu/totals.hpp"

#include "cpu/interpreter.hpp"

namespace tenfold::cpu {
namespace {

/// A set takes about this many rows, which keeps the sets small beside the input.
constexpr i64 kUsualRowsPerSet = 128;
/// It takes fewer where the sets would be too few to share out.
constexpr i64 kFewestSets = 64;

}  // namespace

i64 blocks_per_set(const Request& request, const Program& program, const Blocks& blocks) {
  const i64 rows = request.outputs / blocks.count();
  if (rows < kRowsPerSet || !can_keep_totals(request, program)) return 0;
  // A set is row-major, and an apply phase adds long rows to it.
  const std::vector<int> order = common_order(request, program.phases).value();
  const Phase& apply = program.phases.rbegin()[1];
  if (!std::ranges::is_sorted(order) || !request.reduces(order.back()) ||
      request.shape[order.back()] < kLongRow ||
      apply.width() + program.phases.back().width() > kMaxResults) {
    return 0;
  }
  return std::clamp<i64>(blocks.count() / kFewestSets, 1, ceil_div(kUsualRowsPerSet, rows));
}

Phase with_totals(Phase apply, const Phase& totals) {
  std::vector<ScalarSlot> no_new_scalars;
  Builder map(apply.map, no_new_scalars);
  std::vector<int> ids;
  for (Instruction step : totals.map) {
    const std::array<int, 3> reads = step.reads();
    if (reads[0] >= 0) step.a = ids[step.a];
    if (reads[1] >= 0) step.b = ids[step.b];
    if (reads[2] >= 0) step.c = ids[step.c];
    if (step.kind == Instruction::Kind::operand) {
      step.a = static_cast<int>(std::ranges::find(apply.operands, totals.operands[step.a]) -
                                apply.operands.begin());
    }
    ids.push_back(map.emit(step).id);
  }
  const DType term = totals.reducer->results[0];
  for (int i = 0; i < totals.width(); ++i) {
    apply.targets.push_back({Target::Role::total, term, i, static_cast<int>(apply.finish.size())});
    apply.finish.push_back({Instruction::Kind::result, term, apply.width()});
    apply.channels.push_back({ids[totals.channels[i].value], -1});
  }
  return apply;
}

}  // namespace tenfold::cpu
