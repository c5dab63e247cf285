#include "cuda/families/windows.hpp"

namespace tenfold::cuda {
namespace {

/// Copies run fastest to whole lines of shared memory.
constexpr i64 kWindowAlignment = 128;

/// The windows follow what the phases use in turn for their states.
class Placer {
 public:
  explicit Placer(std::span<const Draft> drafts) {
    for (const Draft& d : drafts) end_ = std::max<i64>(end_, d.shared_bytes);
  }

  [[nodiscard]] i64 end() const { return end_; }
  [[nodiscard]] bool has(const Operand& operand) const { return find(operand) != placed_.end(); }

  u32 reserve(i64 bytes) {
    const i64 first = round_up(end_, kWindowAlignment);
    end_ = first + bytes;
    return static_cast<u32>(first);
  }
  kernels::Window window(const Operand& operand, i64 elements) {
    if (has(operand)) return find(operand)->second;
    const i64 bytes = ceil_pow2(std::max<i64>(elements * info(operand.dtype).size, kVectorBytes));
    return placed_
        .emplace_back(operand, kernels::Window{reserve(bytes), static_cast<u32>(bytes - 1)})
        .second;
  }

 private:
  using Placed = std::vector<std::pair<Operand, kernels::Window>>;

  [[nodiscard]] Placed::const_iterator find(const Operand& operand) const {
    return std::ranges::find(placed_, operand, &Placed::value_type::first);
  }

  Placed placed_;
  i64 end_ = 0;
};

/// The fed value that each of a phase's operands and targets is, if any.
std::vector<std::optional<Operand>> fed_values(const Phase& phase) {
  std::vector<std::optional<Operand>> values;
  for (const Operand& operand : phase.operands) {
    values.emplace_back();
    if (operand.source == Operand::Source::fed)
      values.back() = {Operand::Source::fed, operand.dtype, operand.input};
  }
  for (const Target& target : phase.targets) {
    values.emplace_back();
    if (target.role == Target::Role::fed)
      values.back() = {Operand::Source::fed, target.dtype, target.place};
  }
  return values;
}

/// Gives the fed values their places in a record, and returns its size.
int place_in_records(std::span<Draft> drafts) {
  std::vector<std::pair<Operand, int>> places;
  i64 end = 0;
  for (Draft& d : drafts) {
    for (const std::optional<Operand>& value : fed_values(d.phase)) {
      d.places.push_back(-1);
      if (!value) continue;
      auto known = std::ranges::find(places, *value, &std::pair<Operand, int>::first);
      if (known == places.end()) {
        const int size = info(value->dtype).size;
        known = places.emplace(known, *value, round_up(end, size));
        end = known->second + size;
      }
      d.places.back() = known->second;
    }
  }
  return static_cast<int>(round_up(end, std::min<i64>(ceil_pow2(end), kVectorBytes)));
}

}  // namespace

i64 place_windows(std::span<Draft> drafts, const Holdings& holdings) {
  Placer placer(drafts);
  kernels::Window records{};
  if (holdings.records && holdings.fed_rows != 0) {
    const int bytes = place_in_records(drafts);
    const i64 rows = ceil_pow2(std::max<i64>(holdings.fed_rows, 2));
    records = {placer.reserve(rows * bytes), static_cast<u32>(rows - 1)};
    for (Draft& d : drafts) d.record_bytes = bytes;
  }
  for (Draft& d : drafts) {
    for (const std::optional<Operand>& value : fed_values(d.phase)) {
      d.windows.push_back(!value || holdings.fed_rows == 0 ? kernels::Window{}
                          : holdings.records ? records
                                             : placer.window(*value, holdings.fed_rows));
    }
    for (int i = 0; i < std::ssize(d.phase.operands); ++i) {
      const Operand& operand = d.phase.operands[i];
      const bool is_input = std::ranges::count(holdings.inputs, operand) != 0;
      if (!is_input && std::ranges::count(holdings.weights, operand) == 0) continue;
      if (!placer.has(operand)) {
        d.fills |= u64{1} << i;
        d.caching[i] = d.large && is_input ? Caching::streamed : Caching::usual;
      }
      d.windows[i] = placer.window(operand, is_input ? holdings.elements : holdings.positions);
    }
    if (d.totals() != nullptr) {
      const i64 bytes = i64{d.totals()->state_size()} * d.geometry.down * d.geometry.piece;
      d.windows.push_back({placer.reserve(bytes), 0});
    }
    if (d.holds_rows && d.has_pieces)
      d.windows.push_back({placer.reserve(i64{2} * kernels::mailbox_bytes(d.state)), 0});
  }
  return placer.end();
}

}  // namespace tenfold::cuda
