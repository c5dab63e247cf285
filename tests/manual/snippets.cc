// Runs the manual's C++ on the CPU. test_install.py writes each page's code to an .inc file.
#include <algorithm>
#include <cassert>
#include <cmath>
#include <tenfold/fields.hpp>
#include <tenfold/tenfold.hpp>

namespace {

void* const stream = nullptr;

void readme() {
  const std::vector<float> ones(64 * 3 * 1000, 1);
  const float* const in = ones.data();
  float out[3];
#include "readme.inc"
  assert(out[2] == 64000);
}

using namespace tenfold;

void forms() {
  const std::vector<std::uint16_t> ones(8 * 64 * 49, 0x3f80);
  const void* const pointer = ones.data();
  std::vector<float> sums(64);
  std::vector<float> maxima(49 * 8, 5);
  std::vector<std::int64_t> places(8 * 49, -1);
  std::vector<float> gradients(64);
  float count = 0;
  const View y{.data = sums.data(), .shape = {64}};
  const View d{.data = maxima.data(), .shape = {49, 8}};
  const View indices{.data = places.data(), .dtype = DType::int64, .shape = {8 * 49}};
  const View gradient{.data = gradients.data(), .shape = {64, 1}};
  const View total{.data = &count};
  const std::span<std::byte> scratch;
#include "forms.inc"
  assert(sums[63] == 8 * 49 && maxima[0] == 7 && places[1] == 0 && gradients == sums);
  assert(count == 8 * 64 * 49);
}

void maps() {
  using fields::KoalaBear4;
  const float values[]{1, 2, 4, 6};
  float error = 0;
  const ConstView a{.data = values, .shape = {1, 2}};
  const ConstView b{.data = values + 2, .shape = {1, 2}};
  const View y{.data = &error, .shape = {1}};
  const long n = 2;
  const KoalaBear4 table[]{KoalaBear4::from(3), KoalaBear4::from(4)};
  KoalaBear4 sum{};
  const View total{.data = &sum, .dtype = DType::koalabear4};
  const std::vector<std::byte> bytes(sizeof(void*));
#include "maps.inc"
  assert(error == 25 && sum == KoalaBear4::from(7));
}

void norms() {
  const float values[]{1, 3, 2, 2};
  float results[5][2]{};
  const ConstView x{.data = values, .shape = {1, 2}};
  const ConstView weight{.data = values + 2, .shape = {2}};
  const ConstView bias = weight, grad = x, residual = x;
  const View y{.data = results[0], .shape = {1, 2}};
  const View grad_x{.data = results[1], .shape = {1, 2}};
  const View grad_weight{.data = results[2], .shape = {2}};
  const View sum{.data = results[3], .shape = {1, 2}};
  const View shifted{.data = results[4], .shape = {1, 2}};
#include "norms.inc"
  assert(std::abs(results[0][1] - 4) < 1e-4 && std::abs(results[2][1] - 3) < 1e-4);
  assert(results[3][1] == 6 && results[4][0] == -4);
}

void groups() {
  const float values[]{1, 3, 2};
  const int bounds[]{0, 1, 3};
  const int labels[]{1, 0, 1};
  float results[2]{};
  std::vector<int> room(group_words(3, 2));
  const ConstView x{.data = values, .shape = {3}};
  const ConstView offsets{.data = bounds, .shape = {3}};
  const ConstView keys{.data = labels, .shape = {3}};
  const View words{.data = room.data(), .shape = {std::ssize(room)}};
  const View y{.data = results, .shape = {2}};
#include "groups.inc"
  assert(results[0] == 3 && results[1] == 2);
}

void order() {
  const float given[]{4, 1, 2};
  float results[3][3]{};
  std::int64_t places[2]{};
  const ConstView x{.data = given, .shape = {3}};
  const View values{.data = results[0], .shape = {2}};
  const View indices{.data = places, .shape = {2}};
  const View quartiles{.data = results[1], .shape = {2}};
  const View sums{.data = results[2], .shape = {3}};
#include "order.inc"
  assert(places[1] == 2 && results[1][1] == 3 && results[2][0] == 7);
}

}  // namespace

int main() {
  readme();
  forms();
  maps();
  norms();
  groups();
  order();
}
