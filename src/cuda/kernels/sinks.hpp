// Where the final state of an output goes: to its results, or among an accumulator's states.
#pragma once

#include "cuda/kernels/thread.hpp"

namespace tenfold::kernels {

/// Field elements are only word-aligned, and their words may lie apart.
template <class T>
TENFOLD_INLINE T load_target(i64 address, i64 word_stride) {
  if constexpr (Field<T>) {
    Array<typename T::Prime, T::kDegree> words;
    for (int i = 0; i < T::kDegree; ++i)
      words[i] = *global<typename T::Prime>(address + i * word_stride);
    return bit_cast<T>(words);
  } else {
    return *global<T>(address);
  }
}
template <class T>
TENFOLD_INLINE void store_target(i64 address, i64 word_stride, T value) {
  if constexpr (Field<T>) {
    const auto words = bit_cast<Array<typename T::Prime, T::kDegree>>(value);
    for (int i = 0; i < T::kDegree; ++i)
      *global<typename T::Prime>(address + i * word_stride) = words[i];
  } else {
    *global<T>(address) = canonical(value);
  }
}

/// The address of one output in each of the phase's targets.
template <class P>
TENFOLD_INLINE auto locate_targets(const typename P::Call& call, typename P::Index output) {
  constexpr Slots kSlots = P::kSlots;
  Array<i64, kSlots.targets> at;
  TENFOLD_UNROLL
  for (int i = 0; i < kSlots.targets; ++i) at[i] = call.words[kSlots.target(i)];
  advance<P::kTables.targets>(at, call, output);
  TENFOLD_UNROLL
  for (int i = 0; i < kSlots.targets; ++i) {
    const int which = kSlots.operands + i;
    if (is_recorded<P>(which)) at[i] = output;
    if (is_held<P>(which)) at[i] = reinterpret_cast<i64>(held<char, P>(call, which, at[i]));
  }
  return at;
}

/// The range of a block's undecided outputs, where it repairs them itself. Both words only rise.
struct OwnUndecided {
  u32 not_first;
  u32 end;
};
TENFOLD_INLINE OwnUndecided& own_undecided() {
  return *reinterpret_cast<OwnUndecided*>(shared_memory());
}

template <class P>
TENFOLD_INLINE void note_undecided(const typename P::Call& call, typename P::Index output) {
  if constexpr (P::kRepairsOwn) {
    raise_word(&own_undecided().not_first, ~static_cast<u32>(output));
    raise_word(&own_undecided().end, static_cast<u32>(output) + 1);
  } else if (load_fresh(&call.undecided->count) <= kMaxUndecided) {
    const u32 place = increment(&call.undecided->count, ~0U);
    if (place < kMaxUndecided) call.undecided->outputs[place] = output;
  }
}

template <class P>
TENFOLD_INLINE auto results_of(const typename P::Call& call, const StateOf<P>& state) {
  using R = typename P::Reducer;
  Array<decltype(R::finish(state[0], call.arguments)), P::kWidth> results;
  TENFOLD_UNROLL
  for (int i = 0; i < P::kWidth; ++i) results[i] = R::finish(state[i], call.arguments);
  return results;
}

template <class P, class Results>
TENFOLD_INLINE void store_results(const typename P::Call& call,
                                  const Array<i64, P::kSlots.targets>& at, typename P::Index output,
                                  const Results& results, i64 count = 0) {
  if constexpr (P::Reducer::kTentative) {
    bool undecided = false;
    TENFOLD_UNROLL
    for (int i = 0; i < P::kWidth; ++i) undecided = undecided || is_undecided(results[i]);
    if (undecided) note_undecided<P>(call, output);
  }
  P::store(call, at, results, count);
}

/// `deliver`, for an output that has been located.
template <class P>
TENFOLD_INLINE void deliver_at(const typename P::Call& call,
                               const Array<i64, P::kSlots.targets>& at, typename P::Index output,
                               StateOf<P> state, i64 count = 0) {
  if constexpr (P::kPrior >= 0) {
    StateOf<P> prior = *global<StateOf<P>>(at[P::kPrior]);
    Channels<P>::shift(prior, call.first_index);
    state = Channels<P>::merge(prior, state);
  }
  if constexpr (P::kStates >= 0) {
    StateOf<P>& kept = *global<StateOf<P>>(at[P::kStates]);
    kept = P::kMerges ? Channels<P>::merge(kept, state) : state;
  } else {
    store_results<P>(call, at, output, results_of<P>(call, state), count);
  }
}

/// Hands the final state of one output to the phase's sink. Only a group comes with its `count`.
template <class P>
TENFOLD_INLINE void deliver(const typename P::Call& call, typename P::Index output,
                            const StateOf<P>& state, i64 count = 0) {
  deliver_at<P>(call, locate_targets<P>(call, output), output, state, count);
}

}  // namespace tenfold::kernels
