// Finite-field elements, stored as Plonky3 stores them. This header has no includes, so that it
// serves host code and CUDA functors alike. Every operation returns the canonical words.
#pragma once

// A build that does not optimise would take several times as long if it had to inline.
#if defined(__OPTIMIZE__) || defined(__CUDA_ARCH__)
#define TENFOLD_LAMBDA __attribute__((always_inline))
#else
#define TENFOLD_LAMBDA
#endif
#define TENFOLD_INLINE TENFOLD_LAMBDA inline

namespace tenfold::fields {

/// A prime below 2^31. The stored word is the value times 2^32, and is below the prime.
template <unsigned kModulus>
struct Montgomery31 {
  using Prime = Montgomery31;
  using Wide = unsigned long long;
  static constexpr unsigned kPrime = kModulus;
  static constexpr int kDegree = 1;

  unsigned word;

  TENFOLD_INLINE static constexpr Prime from(Wide value) {
    return {static_cast<unsigned>(((value % kPrime) << 32) % kPrime)};
  }
  /// The element whose stored word is congruent to `words`, a sum of stored words.
  TENFOLD_INLINE static constexpr Prime from_sum(Wide words) {
    return {static_cast<unsigned>(words % kPrime)};
  }
  TENFOLD_INLINE friend constexpr Prime operator+(Prime a, Prime b) {
    return {smaller(a.word + b.word, a.word + b.word - kPrime)};
  }
  TENFOLD_INLINE friend constexpr Prime operator-(Prime a, Prime b) {
    return {smaller(a.word - b.word, a.word - b.word + kPrime)};
  }
  TENFOLD_INLINE friend constexpr Prime operator*(Prime a, Prime b) {
    const Wide product = Wide{a.word} * b.word;
    return reduce(static_cast<unsigned>(product >> 32), static_cast<unsigned>(product));
  }
  /// The sum of up to four products, given the sum of the products of their stored words.
  TENFOLD_INLINE static constexpr Prime from_products(Wide words) {
    const auto high = static_cast<unsigned>(words >> 32);
    return reduce(smaller(high, high - kPrime), static_cast<unsigned>(words));
  }
  TENFOLD_INLINE friend constexpr bool operator==(Prime a, Prime b) { return a.word == b.word; }

 private:
  // Of two candidates that differ by the prime, the wrong one has wrapped and is the larger.
  TENFOLD_INLINE static constexpr unsigned smaller(unsigned a, unsigned b) { return a < b ? a : b; }
  // (high * 2^32 + low) / 2^32, for `high` below the prime.
  TENFOLD_INLINE static constexpr Prime reduce(unsigned high, unsigned low) {
    constexpr unsigned kInverse = inverse();
    return Prime{high} - Prime{static_cast<unsigned>((Wide{low * kInverse} * kPrime) >> 32)};
  }
  // The prime's inverse modulo 2^32. Each Newton step doubles the correct low bits.
  static constexpr unsigned inverse() {
    unsigned x = 1;
    for (int step = 0; step < 5; ++step) x *= 2 - kPrime * x;
    return x;
  }
};

/// The prime 2^31 - 1. A stored word may equal the prime, which also means zero.
struct Mersenne31 {
  using Prime = Mersenne31;
  using Wide = unsigned long long;
  static constexpr unsigned kPrime = 0x7fffffff;
  static constexpr int kDegree = 1;

  unsigned word;

  TENFOLD_INLINE static constexpr Prime from(Wide value) {
    return {static_cast<unsigned>(value % kPrime)};
  }
  /// `words` is at most the square of the prime.
  TENFOLD_INLINE static constexpr Prime from_sum(Wide words) {
    return fold(static_cast<unsigned>(words >> 31) + (static_cast<unsigned>(words) & kPrime));
  }
  TENFOLD_INLINE friend constexpr Prime operator+(Prime a, Prime b) {
    return fold(a.word + b.word);
  }
  TENFOLD_INLINE friend constexpr Prime operator-(Prime a, Prime b) {
    return fold(a.word + (kPrime - b.word));
  }
  TENFOLD_INLINE friend constexpr Prime operator*(Prime a, Prime b) {
    return from_sum(Wide{a.word} * b.word);
  }
  TENFOLD_INLINE friend constexpr bool operator==(Prime a, Prime b) { return (a - b).word == 0; }

 private:
  TENFOLD_INLINE static constexpr Prime fold(unsigned sum) {
    const unsigned folded = (sum & kPrime) + (sum >> 31);
    return {folded == kPrime ? 0 : folded};
  }
};

/// The prime 2^64 - 2^32 + 1. Any 64-bit word is valid.
struct Goldilocks {
  using Prime = Goldilocks;
  using Wide = unsigned long long;
  static constexpr Wide kPrime = 0xffffffff00000001;
  static constexpr int kDegree = 1;

  Wide word;

  TENFOLD_INLINE static constexpr Prime from(Wide value) {
    return {value >= kPrime ? value - kPrime : value};
  }
  /// high * 2^64 + low, given that 2^64 is 2^32 - 1 and 2^96 is -1.
  TENFOLD_INLINE static constexpr Prime from_sum(Wide low, Wide high) {
    return Prime{low} - Prime{high >> 32} + Prime{(high & kLow) * kLow};
  }
  TENFOLD_INLINE friend constexpr Prime operator-(Prime a, Prime b) {
    const Wide x = from(a.word).word;
    const Wide y = from(b.word).word;
    return {x < y ? x - y + kPrime : x - y};
  }
  TENFOLD_INLINE friend constexpr Prime operator+(Prime a, Prime b) {
    return a - Prime{kPrime - from(b.word).word};
  }
  TENFOLD_INLINE friend constexpr Prime operator*(Prime a, Prime b) {
    const Wide low = (a.word & kLow) * (b.word & kLow);
    const Wide left = (a.word >> 32) * (b.word & kLow) + (low >> 32);
    const Wide right = (a.word & kLow) * (b.word >> 32) + (left & kLow);
    const Wide high = (a.word >> 32) * (b.word >> 32) + (left >> 32) + (right >> 32);
    return from_sum((right << 32) | (low & kLow), high);
  }
  TENFOLD_INLINE friend constexpr bool operator==(Prime a, Prime b) { return (a - b).word == 0; }

 private:
  static constexpr Wide kLow = 0xffffffff;
};

/// Base[X] / (X^kTerms - W), lowest coefficient first. W is the integer `kW0`, plus `kW1` times
/// the generator of `Base` where that is an extension too.
template <class Base, int kTerms, int kW0, int kW1 = 0>
struct Extension {
  using Prime = typename Base::Prime;
  static constexpr int kDegree = kTerms * Base::kDegree;

  Base terms[kTerms];

  TENFOLD_INLINE static constexpr Extension from(unsigned long long value) {
    return {{Base::from(value)}};
  }
  TENFOLD_INLINE friend constexpr Extension operator+(Extension a, const Extension& b) {
    for (int i = 0; i < kTerms; ++i) a.terms[i] = a.terms[i] + b.terms[i];
    return a;
  }
  TENFOLD_INLINE friend constexpr Extension operator-(Extension a, const Extension& b) {
    for (int i = 0; i < kTerms; ++i) a.terms[i] = a.terms[i] - b.terms[i];
    return a;
  }
  TENFOLD_INLINE friend constexpr Extension operator*(Extension a, Prime b) {
    for (int i = 0; i < kTerms; ++i) a.terms[i] = a.terms[i] * b;
    return a;
  }
  TENFOLD_INLINE friend constexpr Extension operator*(Prime a, const Extension& b) { return b * a; }
  TENFOLD_INLINE friend constexpr Extension operator*(const Extension& a, const Extension& b) {
    constexpr Base kW = non_residue();
    Extension wrapped{};  // What a term of b counts for past X^kTerms.
    for (int j = 1; j < kTerms; ++j) wrapped.terms[j] = b.terms[j] * kW;
    Extension product{};
    for (int k = 0; k < kTerms; ++k) {
      const auto factor = [&](int i) {
        return i <= k ? b.terms[k - i] : wrapped.terms[k + kTerms - i];
      };
      if constexpr (kTerms <= 4 && requires { Base::from_products(0); }) {
        unsigned long long words = 0;
        for (int i = 0; i < kTerms; ++i) words += 1ULL * a.terms[i].word * factor(i).word;
        product.terms[k] = Base::from_products(words);
      } else {
        for (int i = 0; i < kTerms; ++i)
          product.terms[k] = product.terms[k] + a.terms[i] * factor(i);
      }
    }
    return product;
  }
  TENFOLD_INLINE friend constexpr bool operator==(const Extension& a, const Extension& b) {
    bool equal = true;
    for (int i = 0; i < kTerms; ++i) equal = equal && a.terms[i] == b.terms[i];
    return equal;
  }

 private:
  static constexpr Base non_residue() {
    Base w = kW0 < 0 ? Base{} - Base::from(-kW0) : Base::from(kW0);
    if constexpr (kW1 != 0) w.terms[1] = Prime::from(kW1);
    return w;
  }
};

using KoalaBear = Montgomery31<0x7f000001>;
using BabyBear = Montgomery31<0x78000001>;
using KoalaBear4 = Extension<KoalaBear, 4, 3>;
using BabyBear4 = Extension<BabyBear, 4, 11>;
using CM31 = Extension<Mersenne31, 2, -1>;
using QM31 = Extension<CM31, 2, 2, 1>;
using Goldilocks2 = Extension<Goldilocks, 2, 7>;

}  // namespace tenfold::fields
