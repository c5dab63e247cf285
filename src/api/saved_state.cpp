// The saved form of an Accumulator. docs/exact-and-accumulators.md specifies it.
#include <bit>
#include <cstring>

#include "api/accumulator.hpp"
#include "base/checksum.hpp"
#include "base/error.hpp"
#include "base/standard_floats.hpp"
#include "plan/operations.hpp"
#include "plan/view.hpp"

namespace tenfold {
namespace {

static_assert(std::endian::native == std::endian::little);
constexpr i64 kMagic = 0x41444c4f464e4554;  // "TENFOLDA"
constexpr i64 kVersion = 2;
constexpr i64 kMaxLevels = 64;

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  fail(Code::invalid_state, "the saved accumulator ", parts...);
}

class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {}

  i64 word() {
    if (rest_.size() < sizeof(i64)) refuse("is cut short; expected all that save gave");
    i64 value = 0;
    std::memcpy(&value, rest_.data(), sizeof value);
    rest_ = rest_.subspan(sizeof value);
    return value;
  }
  i64 up_to(i64 last, std::string_view what) {
    const i64 value = word();
    if (value < 0 || value > last) refuse("has ", value, " as ", what, "; expected 0 to ", last);
    return value;
  }
  bool flag() { return up_to(1, "a flag") != 0; }
  double real() { return std::bit_cast<double>(word()); }
  DType dtype() { return static_cast<DType>(up_to(std::ssize(kDTypes) - 1, "a type")); }
  Dims dims() {
    Dims values;
    for (i64 count = up_to(kMaxRank, "a rank"); count > 0; --count) values.push_back(word());
    return values;
  }
  Scalar scalar() {
    const auto kind =
        static_cast<Scalar::Kind>(up_to(static_cast<i64>(Scalar::Kind::words), "a scalar's kind"));
    const DType field = dtype();
    Scalar::Words words{};
    for (std::uint64_t& each : words) each = word();
    const double re = real();
    const std::array<Scalar, 6> choices{
        words[0] != 0,       static_cast<i64>(words[0]), words[0], re, std::complex(re, real()),
        Scalar(field, words)};
    return choices[static_cast<int>(kind)];
  }
  [[nodiscard]] std::span<const std::byte> rest() const { return rest_; }

 private:
  std::span<const std::byte> rest_;
};

/// Padding is left as zeros, so that equal states are equal bytes.
void append_states(std::vector<std::byte>& bytes, const ReducerInfo& reducer,
                   std::span<const Levels::Level> levels) {
  for (const Levels::Level& level : levels) {
    if (level.count == 0) continue;
    const StateBuffer on_cpu = level.states.to(Device::cpu(), nullptr);
    const std::span<const std::byte> states = on_cpu.bytes();
    const std::size_t start = bytes.size();
    bytes.resize(start + states.size());
    for (std::size_t state = 0; state < states.size(); state += reducer.state_size) {
      for (const auto [offset, size] : reducer.members)
        std::memcpy(&bytes[start + state + offset], &states[state + offset], size);
    }
  }
}

std::vector<Levels::Level> read_levels(std::span<const i64> counts,
                                       std::span<const std::byte> states, std::size_t each) {
  const std::size_t expected = each * (counts.size() - std::ranges::count(counts, 0));
  if (states.size() != expected)
    refuse("has ", states.size(), " bytes of states; expected ", expected);
  std::vector<Levels::Level> levels;
  for (const i64 count : counts) {
    levels.push_back({StateBuffer(Device::cpu(), each), static_cast<int>(count)});
    if (count == 0) continue;
    std::ranges::copy(states.first(each), levels.back().states.bytes().begin());
    states = states.subspan(each);
  }
  return levels;
}

}  // namespace

std::vector<std::byte> save(const Progress& progress, std::span<const Levels::Level> levels) {
  const StandardFloats floats;
  std::vector<std::byte> bytes;
  const auto append = [&](std::span<const std::byte> more) {
    bytes.insert(bytes.end(), more.begin(), more.end());
  };
  const auto put = [&](const auto&... values) {
    const std::array words{static_cast<i64>(values)...};
    append(std::as_bytes(std::span(words)));
  };
  const auto put_dims = [&](const Dims& dims) {
    put(dims.size());
    for (const i64 value : dims) put(value);
  };
  const AccumulatorOptions& options = progress.options;
  const Scalar initial = options.initial.value_or(0);
  put(kMagic, kVersion, progress.op, options.mode, options.skip_nan, math::bits(options.correction),
      math::bits(options.ord), options.dtype.has_value(), options.dtype.value_or(DType::boolean),
      options.initial.has_value(), initial.kind(), initial.field());
  for (const u64 word : initial.words()) put(word);
  put(math::bits(initial.number().real()), math::bits(initial.number().imag()),
      progress.axes.has_value());
  put_dims(progress.axes.value_or(Dims{}));
  put_dims(options.extents);
  put(progress.inputs.size());
  for (const DType dtype : progress.inputs) put(dtype);
  put_dims(progress.shape);
  put(progress.length, progress.placed, progress.has_elements);
  put(progress.weights.has_value(), progress.weights.value_or(DType::boolean));
  put(levels.size());
  for (const Levels::Level& level : levels) put(level.count);
  if (!levels.empty()) append_states(bytes, progress.reducer(), levels);
  put(checksum(bytes));
  return bytes;
}

std::vector<Levels::Level> load(std::span<const std::byte> bytes, Progress& progress) {
  const StandardFloats floats;
  Reader header(bytes);
  if (header.word() != kMagic) refuse("does not begin with TENFOLDA; expected what save gave");
  const i64 version = header.word();
  if (version < 1 || version > kVersion) {
    refuse("has format version ", version, "; expected 1 to ", kVersion,
           ". A newer tenfold may read it");
  }
  header.word();
  const std::span<const std::byte> body = bytes.first(bytes.size() - sizeof(i64));
  if (static_cast<u64>(Reader(bytes.last(sizeof(i64))).word()) != checksum(body))
    refuse("is damaged: its checksum is wrong");

  Reader in(body.subspan(2 * sizeof(i64)));
  AccumulatorOptions& options = progress.options;
  const auto maybe = [&](auto read) {
    const bool present = in.flag();
    const auto value = (in.*read)();
    return present ? std::optional(value) : std::nullopt;
  };
  progress.op = static_cast<Op>(in.up_to(std::ssize(operations()) - 1, "its operation"));
  options.mode = static_cast<Mode>(in.flag());
  options.skip_nan = in.flag();
  options.correction = in.real();
  options.ord = in.real();
  options.dtype = maybe(&Reader::dtype);
  options.initial = maybe(&Reader::scalar);
  progress.axes = maybe(&Reader::dims);
  options.extents = in.dims();
  progress.inputs.resize(in.up_to(2, "its number of inputs"));
  for (DType& dtype : progress.inputs) dtype = in.dtype();
  progress.shape = in.dims();
  progress.length = in.up_to(i64{1} << 62, "its length");
  progress.placed = in.flag();
  progress.has_elements = in.flag();
  if (version > 1) progress.weights = maybe(&Reader::dtype);
  std::size_t each = 0;
  try {
    element_count(options.extents, "extents");
    element_count(progress.shape, "the chunk");
    if (progress.started()) each = progress.state_bytes();
  } catch (const Error& error) {
    refuse("is inconsistent: ", error.what());
  }

  if (version == 1) {
    if (!progress.started()) return read_levels({}, in.rest(), 0);
    return read_levels(std::array<i64, 1>{1}, upgrade_version_1(progress.reducer(), in.rest()),
                       each);
  }
  const i64 most = !progress.started() ? 0 : progress.reducer().ordered ? kMaxLevels : 1;
  std::vector<i64> counts(in.up_to(most, "its number of levels"));
  for (i64& count : counts) count = in.up_to(Levels::kFan, "a level's count");
  if (!counts.empty() && std::ranges::max(counts) == 0)
    refuse("has only empty levels; expected states");
  return read_levels(counts, in.rest(), each);
}

}  // namespace tenfold
