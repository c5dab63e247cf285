#include "cpu/intake.hpp"

namespace tenfold::cpu {
namespace {

void take_over(Feed& feed, const Instructions& map, const ReducerLoops& loops) {
  auto& [channel, intake] = feed;
  const int id = channel.value;
  const Instruction& value = map[id];
  const Instruction is_number{Instruction::Kind::apply, DType::boolean, id, id, -1, Fn::equal};
  if (loops.skips_nan && channel.keep >= 0 && map[channel.keep] == is_number) {
    intake.skips_nan = true;
    channel.keep = -1;
  }
  if (loops.widens && value.kind == Instruction::Kind::convert) {
    const DTypeInfo& source = info(map[value.a].dtype);
    if (source.kind == Kind::real && source.size < value.size()) {
      intake.stored = map[value.a].dtype;
      intake.size = source.size;
      channel.value = value.a;
    }
  }
}

}  // namespace

std::vector<Feed> feeds_of(const Phase& phase, const ReducerLoops& loops) {
  std::vector<Feed> feeds;
  feeds.reserve(phase.channels.size());
  for (const Channel channel : phase.channels) {
    const Instruction& value = phase.map[channel.value];
    feeds.push_back({channel, {value.dtype, value.size()}});
    if (!phase.binned) take_over(feeds.back(), phase.map, loops);  // Bins have no fold.
  }
  return feeds;
}

bool is_first_operand(const Phase& phase, int value) {
  const Instruction& step = phase.map[value];
  return step.kind == Instruction::Kind::operand && step.a == 0 && !phase.operands[0].is_index();
}

bool is_bare(const Phase& phase, std::span<const Feed> feeds) {
  const auto [value, keep] = feeds[0].channel;
  return feeds.size() == 1 && keep < 0 && is_first_operand(phase, value) && !phase.stores();
}

}  // namespace tenfold::cpu
