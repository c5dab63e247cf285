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

}  // namespace

i64 place_windows(std::span<Draft> drafts, const Holdings& holdings) {
  Placer placer(drafts);
  const auto fed_window = [&](bool is_fed, DType dtype, int place) {
    return is_fed && holdings.fed_rows != 0
               ? placer.window({Operand::Source::fed, dtype, place}, holdings.fed_rows)
               : kernels::Window{};
  };
  for (Draft& d : drafts) {
    for (const Operand& operand : d.phase.operands) {
      const bool held = std::ranges::count(holdings.inputs, operand) != 0;
      if (held && !placer.has(operand)) {
        d.fills |= u64{1} << d.windows.size();
        if (d.large) d.caching[d.windows.size()] = Caching::streamed;
      }
      d.windows.push_back(
          held ? placer.window(operand, holdings.elements)
               : fed_window(operand.source == Operand::Source::fed, operand.dtype, operand.input));
    }
    for (const Target& target : d.phase.targets)
      d.windows.push_back(fed_window(target.role == Target::Role::fed, target.dtype, target.place));
    if (d.totals() != nullptr) {
      const i64 bytes = i64{d.totals()->state_size()} * d.geometry.down * d.geometry.piece;
      d.windows.push_back({placer.reserve(bytes), 0});
    }
  }
  return placer.end();
}

}  // namespace tenfold::cuda
