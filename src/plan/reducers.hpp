// The catalogue of reducers. A reducer's name is its spelling in C++: CUDA source is generated
// from it, and the CPU's kernels are looked up by its place here.
#pragma once

#include <vector>

#include "expr/dtype.hpp"

// clang-format off
#define TENFOLD_FOR_REALS(X, R) X(R<f32>) X(R<f64>)
#define TENFOLD_FOR_FLOATS(X, R) TENFOLD_FOR_REALS(X, R) X(R<c64>) X(R<c128>)
#define TENFOLD_FOR_ORDERED(X, R) TENFOLD_FOR_REALS(X, R) X(R<i32>) X(R<i64>) X(R<u64>)
#define TENFOLD_FOR_FIELDS(X, R)                                                           \
  X(R<KoalaBear>) X(R<BabyBear>) X(R<Mersenne31>) X(R<Goldilocks>) X(R<KoalaBear4>)        \
  X(R<BabyBear4>) X(R<CM31>) X(R<QM31>) X(R<Goldilocks2>)

#define TENFOLD_FOR_NARROW(X, R) X(R<i8>) X(R<u8>) X(R<i16>) X(R<u16>)
#define TENFOLD_FOR_SIGNED(X, R) TENFOLD_FOR_REALS(X, R) X(R<i32>) X(R<i64>)

// Those that the CPU compiles for each instruction set, in three lists that build side by side.
#define TENFOLD_SUMS(X)                                                                    \
  TENFOLD_FOR_FLOATS(X, Sum) TENFOLD_FOR_NARROW(X, Sum) X(Sum<i32>) X(Sum<u32>)            \
  X(Sum<i64>) X(Sum<u64>) X(Sum<KoalaBear>) X(Sum<BabyBear>) X(Sum<Mersenne31>)            \
  X(Sum<Goldilocks>) X(CountedSum<i16>) X(CountedSum<i32>) TENFOLD_FOR_FLOATS(X, Mean)     \
  TENFOLD_FOR_FLOATS(X, CountedMean) TENFOLD_FOR_REALS(X, CertifiedSum)                    \
  X(CertifiedSum<Pair<f64>>) X(CertifiedSum<c64>) TENFOLD_FOR_REALS(X, CountedCertifiedSum) \
  TENFOLD_FOR_REALS(X, WeightedMean) TENFOLD_FOR_REALS(X, CertifiedWeightedMean) X(Sum<b8>)
#define TENFOLD_EXTREMES(X)                                                                \
  TENFOLD_FOR_ORDERED(X, Min) TENFOLD_FOR_ORDERED(X, Max) TENFOLD_FOR_SIGNED(X, MinMax)    \
  TENFOLD_FOR_NARROW(X, Min) TENFOLD_FOR_NARROW(X, Max) TENFOLD_FOR_NARROW(X, MinMax)      \
  TENFOLD_FOR_ORDERED(X, ArgMin) TENFOLD_FOR_ORDERED(X, ArgMax)                            \
  TENFOLD_FOR_SIGNED(X, MinWithIndex) TENFOLD_FOR_SIGNED(X, MaxWithIndex)                 \
  TENFOLD_FOR_NARROW(X, ArgMin) TENFOLD_FOR_NARROW(X, ArgMax)                              \
  TENFOLD_FOR_NARROW(X, MinWithIndex) TENFOLD_FOR_NARROW(X, MaxWithIndex)                  \
  X(Any<b8>) X(All<b8>) TENFOLD_FOR_REALS(X, Norm1) TENFOLD_FOR_REALS(X, MaxNorm)
#define TENFOLD_STATISTICS(X)                                                              \
  TENFOLD_FOR_REALS(X, Product) X(Product<c64>) X(Product<u64>)                            \
  TENFOLD_FOR_REALS(X, Moments) X(Moments<c64>) X(Moments<i64>) X(WholeMoments<u8>)        \
  X(WholeMoments<i32>) TENFOLD_FOR_REALS(X, Norm2) X(Norm2<c64>) TENFOLD_FOR_REALS(X, Norm3) \
  TENFOLD_FOR_REALS(X, LogSumExp) X(CoarseLogSumExp<f32>)                                  \
  X(CoarseMoments<f32>) X(CoarseNorm2<f32>)                                                \
  TENFOLD_FOR_REALS(X, SoftmaxTerms) X(CoarseSoftmaxTerms<f32>) X(WeightedMoments<f64>)    \
  TENFOLD_FOR_REALS(X, CertifiedMoments) TENFOLD_FOR_REALS(X, CertifiedNorm)

// Those that it compiles once, being rare or having little to gain.
#define TENFOLD_PLAIN_REDUCERS(X)                                                          \
  X(Sum<KoalaBear4>) X(Sum<BabyBear4>) X(Sum<CM31>) X(Sum<QM31>) X(Sum<Goldilocks2>)       \
  X(Product<c128>) TENFOLD_FOR_FIELDS(X, Product) X(Moments<u64>) X(Moments<c128>)         \
  TENFOLD_FOR_REALS(X, Norm4) X(NormP<f64>) X(Only<u32>) X(Only<u64>) X(Only<c128>)        \
  X(MinMax<u64>) X(MinWithIndex<u64>) X(MaxWithIndex<u64>)                                 \
  X(CertifiedSum<c128>) X(CertifiedSum<Pair<c128>>) X(CountedCertifiedSum<c64>)            \
  X(CountedCertifiedSum<c128>) TENFOLD_FOR_FLOATS(X, ExactSum) X(ExactSum<Pair<f64>>)      \
  X(ExactSum<Pair<c128>>) X(WeightedMean<c128>) X(WeightedMoments<c128>)                   \
  X(WeightedMoments<i64>) X(WeightedMoments<u64>) X(CertifiedMoments<c128>)                \
  X(CoarseWeightedMean<f32>)                                                               \
  X(CertifiedNorm<c64>) X(CertifiedNorm<c128>) X(CertifiedWeightedMean<c128>)              \
  TENFOLD_FOR_REALS(X, ExactMoments) X(ExactMoments<c128>) TENFOLD_FOR_FLOATS(X, ExactNorm) \
  TENFOLD_FOR_REALS(X, ExactWeightedMean) X(ExactWeightedMean<c128>)
// clang-format on

namespace tenfold {

/// Some bytes of a state.
struct Member {
  int offset;
  int size;
};

struct ReducerInfo {
  std::string_view name;
  int index;
  int value_size;
  int state_size;
  int result_count;
  std::array<DType, 2> results;
  bool indexed;
  bool ordered;
  bool pads;
  bool long_leaves;
  bool scans;
  bool running;
  bool tentative;
  bool holds_weights;  ///< A leaf keeps its elements and their weights between two passes.
  bool adds;           ///< Its state is plain sums, which zero bytes do not change.
  /// The bytes of a state that hold numbers. The rest are padding.
  std::vector<Member> members{};
  int exact_parts = 0;  ///< Real exact sums in the state, if it is made of them.
  int exact_limbs = 0;  ///< In each of those.
};

const ReducerInfo& find_reducer(std::string_view name);

}  // namespace tenfold
