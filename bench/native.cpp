// The CPU's ceiling: threads that each stream through their share of the input and the output.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <thread>
#include <vector>

namespace {

using Line = std::uint64_t __attribute__((vector_size(64), aligned(1)));

/// Reads `streams` stretches side by side, and writes a share of the output after each step.
void stream_part(const Line* in, std::int64_t lines, char* out, std::int64_t written, int streams) {
  constexpr std::int64_t kStep = 256;
  const std::int64_t each = lines / streams;
  const std::int64_t share = written / std::max<std::int64_t>(1, (each + kStep - 1) / kStep);
  Line mixed{};
  for (std::int64_t first = 0; first < each; first += kStep, out += share) {
    for (std::int64_t i = first; i < std::min(each, first + kStep); ++i) {
      for (int stream = 0; stream < streams; ++stream) {
        __builtin_prefetch(in + stream * each + i + 32);
        mixed ^= in[stream * each + i];
      }
    }
    std::memset(out, static_cast<int>(mixed[0]), share);
  }
  asm volatile("" : : "m"(mixed));
}

}  // namespace

extern "C" int variants() { return 3; }

extern "C" void stream(const Line* in, std::int64_t read, char* out, std::int64_t written,
                       int variant, int threads) {
  const std::int64_t lines = read / 64 / threads;
  std::vector<std::jthread> helpers;
  for (int i = 1; i < threads; ++i) {
    helpers.emplace_back(stream_part, in + i * lines, lines, out + i * (written / threads),
                         written / threads, 1 << variant);
  }
  stream_part(in, lines, out, written / threads, 1 << variant);
}
