// A whole sumcheck of sum(f * g) over koalabear4. Each round is one pass, which folds the tables
// with the last challenge, stores them, and sums the round's polynomial. Pass `cuda` for a GPU.
#include <dlfcn.h>

#include <cstdio>
#include <random>
#include <tenfold/fields.hpp>
#include <tenfold/tenfold.hpp>

namespace {

using namespace tenfold;
using fields::KoalaBear;
using fields::KoalaBear4;

// One text serves as C++ for the CPU and as CUDA source for the GPU.
#define COMPILED_AND_QUOTED(...) \
  __VA_ARGS__ constexpr const char* kCudaSource = #__VA_ARGS__ "; using Functor = Round;";
// clang-format off
COMPILED_AND_QUOTED(
struct Round {
  const KoalaBear4* tables;  // f and g, interleaved.
  KoalaBear4* folded;
  KoalaBear4 challenge;
  long folds;                // 0 in the first round, which has no challenge yet.

  KoalaBear4 entry(long i, int table) const {
    if (folds == 0) return tables[2 * i + table];
    const KoalaBear4 low = tables[4 * i + table];
    return folded[2 * i + table] = low + challenge * (tables[4 * i + 2 + table] - low);
  }
  // The polynomial's terms at 0 and at 1, and its leading coefficient.
  void operator()(long /*output*/, long i, KoalaBear4 (&terms)[3]) const {
    const KoalaBear4 f0 = entry(2 * i, 0), f1 = entry(2 * i + 1, 0);
    const KoalaBear4 g0 = entry(2 * i, 1), g1 = entry(2 * i + 1, 1);
    terms[0] = f0 * g0;
    terms[1] = f1 * g1;
    terms[2] = (f1 - f0) * (g1 - g0);
  }
};)
// clang-format on

template <class... Arguments>
void driver(const char* function, Arguments... arguments) {
  void* const symbol = dlsym(dlopen("libcuda.so.1", RTLD_NOW), function);
  if (symbol == nullptr || reinterpret_cast<int (*)(Arguments...)>(symbol)(arguments...) != 0)
    throw std::runtime_error(function);
}

/// Memory that the host and the device can both reach, until the program ends.
KoalaBear4* allocate(Device device, std::size_t count) {
  if (device == Device::cpu()) return new KoalaBear4[count];
  void* context = nullptr;
  void* memory = nullptr;
  driver("cuInit", 0);
  driver("cuDevicePrimaryCtxRetain", &context, 0);
  driver("cuCtxSetCurrent", context);
  driver("cuMemAllocHost_v2", &memory, count * sizeof(KoalaBear4));
  return static_cast<KoalaBear4*>(memory);
}

KoalaBear4 draw(std::mt19937_64& random) {
  KoalaBear4 element{};
  for (KoalaBear& term : element.terms) term = KoalaBear::from(random());
  return element;
}

bool prove_and_verify(Device device, int variables) {
  const std::int64_t size = std::int64_t{1} << variables;
  std::mt19937_64 random(1);
  std::array buffers{allocate(device, 2 * size), allocate(device, size)};
  KoalaBear4* const message = allocate(device, 3);
  std::generate_n(buffers[0], 2 * size, [&] { return draw(random); });

  // The verifier has the claim, and evaluates f and g at the final point itself.
  std::vector<KoalaBear4> oracle(buffers[0], buffers[0] + 2 * size);
  KoalaBear4 claim{};
  for (std::int64_t i = 0; i < size; ++i) claim = claim + oracle[2 * i] * oracle[2 * i + 1];

  KoalaBear4 r{};
  for (int round = 0; round < variables; ++round) {
    const std::int64_t pairs = size >> (round + 1);
    const Round pass{buffers[0], buffers[1], r, round};
    const auto bytes = std::as_bytes(std::span(&pass, 1));
    const auto on_cpu = [&](std::int64_t output, std::int64_t i, void* terms) {
      pass(output, i, *static_cast<KoalaBear4(*)[3]>(terms));
    };
    Problem problem{
        .axes = {0},
        .functor = Functor{
            {pairs}, DType::koalabear4, 3, on_cpu, kCudaSource, {bytes.begin(), bytes.end()}}};
    for (int i = 0; i < 3; ++i)
      problem.outputs.push_back(
          {.data = message + i, .dtype = DType::koalabear4, .device = device});
    reduce(problem);
    completion(device, nullptr).get();
    if (round > 0) std::swap(buffers[0], buffers[1]);

    if (message[0] + message[1] != claim) return false;
    r = draw(random);
    claim = message[0] + r * (message[1] - message[0] - message[2] + r * message[2]);
    for (std::int64_t i = 0; i < 2 * pairs; ++i) {
      const KoalaBear4 low = oracle[2 * i - i % 2];
      oracle[i] = low + r * (oracle[2 * i - i % 2 + 2] - low);
    }
  }
  return claim == oracle[0] * oracle[1];
}

}  // namespace

int main(int argc, char** argv) try {
  const bool accepted = prove_and_verify(
      argc > 1 && std::string_view(argv[1]) == "cuda" ? Device::cuda() : Device::cpu(), 16);
  std::puts(accepted ? "the verifier accepts" : "the verifier rejects");
  return accepted ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
