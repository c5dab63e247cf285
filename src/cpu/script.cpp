#include "cpu/script.hpp"

namespace tenfold::cpu {
namespace {

using Step = Instruction::Kind;

bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

/// What an instruction becomes where the registers hold its first argument, and its second.
std::optional<std::array<Link::Kind, 2>> links_of(const Instructions& code,
                                                  const Instruction& step) {
  using enum Link::Kind;
  if (step.kind == Step::convert && is_half(step.dtype) && code[step.a].dtype == DType::float32)
    return {{store, store}};
  if (step.kind != Step::apply || step.dtype != DType::float32) return std::nullopt;
  switch (step.fn) {
    case Fn::add:
      return {{add, add}};
    case Fn::subtract:
      return {{subtract, subtract_from}};
    case Fn::multiply:
    case Fn::square:
      return {{multiply, multiply}};
    case Fn::divide:
      return {{divide, divide_into}};
    case Fn::where:
      return {{keep_if, keep_unless}};
    case Fn::exp:
      return {{exp, exp}};
    case Fn::absolute:
      if (code[step.a].dtype != DType::float32) return std::nullopt;
      return {{absolute, absolute}};
    case Fn::identity:
      return {{canonical, canonical}};
    default:
      return std::nullopt;
  }
}

/// Sorts code into tasks. Those that read no other value go ahead of the chain that they fall in.
class Chainer {
 public:
  Chainer(const Instructions& code, std::span<const int> results)
      : code_(code),
        chains_(!overrides().unfused),
        needed_(code.size()),
        wanted_(code.size()),
        fused_(code.size()) {
    for (const int id : results) {
      if (id >= 0) needed_[id] = wanted_[id] = true;
    }
    for (auto reader = std::ssize(code) - 1; reader >= 0; --reader) {
      const Instruction& step = code[reader];
      if (!is_computed(step)) needed_[reader] = true;
      for (const int id : step.reads()) {
        if (id < 0 || !needed_[reader]) continue;
        needed_[id] = true;
        if (!links(step)) wanted_[id] = true;
      }
    }
  }

  std::vector<Script::Task> tasks() {
    for (int id = 0; id < std::ssize(code_); ++id) {
      const Instruction& step = code_[id];
      if (!needed_[id]) continue;
      if (widens_operand(step)) {
        add_widening(id);
        continue;
      }
      if (const auto kinds = links(step)) {
        add_links(id, *kinds);
        continue;
      }
      if (step.reads() != std::array{-1, -1, -1}) end_chain();
      const bool loops =
          step.kind == Step::apply || step.kind == Step::convert || step.kind == Step::concat;
      tasks_.push_back({id, loops ? element_loop(code_, step) : nullptr});
    }
    end_chain();
    for (Script::Task& task : tasks_) {
      std::erase_if(task.chain, [&](const Link& link) {
        return link.kind == Link::Kind::store && !wanted_[link.value];
      });
    }
    return std::move(tasks_);
  }

 private:
  [[nodiscard]] std::optional<std::array<Link::Kind, 2>> links(const Instruction& step) const {
    return chains_ ? links_of(code_, step) : std::nullopt;
  }
  [[nodiscard]] bool widens_operand(const Instruction& step) const {
    return chains_ && step.kind == Step::convert && step.dtype == DType::float32 &&
           is_half(code_[step.a].dtype) && code_[step.a].kind == Step::operand;
  }
  /// Links widen as they load, so it is stored only for what is no link.
  void add_widening(int id) {
    fused_[id] = true;
    if (!wanted_[id]) return;
    read(Link::Kind::load, id);
    chain_.push_back({Link::Kind::store, held_ = id});
  }

  void read(Link::Kind kind, int id, int condition = -1) {
    if (fused_[id]) id = code_[id].a;
    wanted_[id] = true;
    chain_.push_back({kind, id, code_[id].dtype, condition});
  }

  void add_links(int id, std::array<Link::Kind, 2> kinds) {
    const Instruction& step = code_[id];
    const bool selects = step.fn == Fn::where;
    const int first = selects ? step.b : step.a;
    const int second = selects ? step.c : step.fn == Fn::square ? step.a : step.b;
    const bool swapped = second >= 0 && held_ == second && held_ != first;
    if (!swapped && held_ != first) read(Link::Kind::load, first);
    held_ = step.kind == Step::convert ? first : id;
    if (second >= 0) {
      read(kinds[swapped ? 1 : 0], swapped ? first : second, selects ? step.a : -1);
    } else if (step.kind == Step::apply) {
      chain_.push_back({kinds[0]});
    }
    chain_.push_back({Link::Kind::store, id, step.dtype});  // Dropped unless it is read.
  }

  void end_chain() {
    if (!chain_.empty()) tasks_.push_back({-1, nullptr, std::exchange(chain_, {})});
    held_ = -1;
  }

  const Instructions& code_;
  bool chains_;
  std::vector<bool> needed_;  ///< At all.
  std::vector<bool> wanted_;  ///< In memory.
  std::vector<bool> fused_;
  std::vector<Script::Task> tasks_;
  std::vector<Link> chain_;
  int held_ = -1;  ///< The value in the registers.
};

}  // namespace

Script::Script(Instructions instructions, std::span<const int> results, i64 block)
    : code(std::move(instructions)), tasks(Chainer(code, results).tasks()) {
  const auto end = static_cast<int>(code.size());
  for (const Instruction& step : code) sizes.push_back(step.size());
  std::vector<int> last_read(end, 0);
  for (int id = 0; id < end; ++id) {
    for (const int value : code[id].reads()) {
      if (value >= 0) last_read[value] = id;
    }
  }
  for (const int value : results) {
    if (value >= 0) last_read[value] = end;
  }

  std::vector<int> holders;  // The latest value in each room that is shared.
  Carver carver;
  for (int id = 0; id < end; ++id) {
    const Instruction& step = code[id];
    const auto free = std::ranges::find_if(holders, [&](int holder) {
      return last_read[holder] < id && code[holder].size() == step.size();
    });
    if (is_computed(step) && free != holders.end()) {
      offsets.push_back(offsets[std::exchange(*free, id)]);
      continue;
    }
    if (is_computed(step)) holders.push_back(id);
    offsets.push_back(carver.used());
    carver.take(block * step.size());
  }
  bytes = carver.used() + kMaxBytesAtOnce;  // A fold reads whole groups of lanes.
}

int add_canonical(Instructions& code, int id) {
  const DType dtype = code[id].dtype;
  if (!is_inexact(dtype) || info(dtype).size < 4) return id;
  code.push_back({Step::apply, dtype, id});
  return static_cast<int>(code.size()) - 1;
}

}  // namespace tenfold::cpu
