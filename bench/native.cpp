// The CPU's ceiling: threads that each stream through their share of the input and the output.
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

namespace {

// Any wider than the machine's registers, and the compiler would keep it in memory.
using Vector = std::uint64_t __attribute__((vector_size(__BIGGEST_ALIGNMENT__), aligned(1)));
constexpr std::int64_t kLine = 64;

/// Reads `kStreams` stretches side by side, and writes a share of the output after each step.
template <int kStreams, int kAhead>
void stream_part(const char* in, std::int64_t lines, char* out, std::int64_t written) {
  constexpr std::int64_t kStep = 64;
  const std::int64_t each = lines / kStreams;
  const std::int64_t share = written / std::max<std::int64_t>(1, (each + kStep - 1) / kStep);
  Vector mixed{};
  for (std::int64_t first = 0; first < each; first += kStep, out += share) {
    for (std::int64_t i = first; i < std::min(each, first + kStep); ++i) {
      Vector some{};
      for (int stream = 0; stream < kStreams; ++stream) {
        const char* const line = in + (stream * each + i) * kLine;
        if (kAhead != 0) __builtin_prefetch(line + kAhead);
        for (std::size_t j = 0; j < kLine / sizeof(Vector); ++j)
          some ^= reinterpret_cast<const Vector*>(line)[j];
      }
      mixed ^= some;
    }
    std::memset(out, static_cast<int>(mixed[0]), share);
  }
  asm volatile("" : : "m"(mixed));
}

constexpr std::array kVariants{stream_part<1, 0>, stream_part<1, 2048>, stream_part<4, 0>,
                               stream_part<4, 1024>, stream_part<8, 512>};

}  // namespace

extern "C" int variants() { return kVariants.size(); }

extern "C" void stream(const char* in, std::int64_t read, char* out, std::int64_t written,
                       int variant, int threads) {
  const std::int64_t lines = read / kLine / threads;
  std::vector<std::jthread> helpers;
  for (int i = 1; i < threads; ++i) {
    helpers.emplace_back(kVariants[variant], in + i * lines * kLine, lines,
                         out + i * (written / threads), written / threads);
  }
  kVariants[variant](in, lines, out, written / threads);
}
