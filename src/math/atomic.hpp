// Atomic addition to an output, one word at a time.
#pragma once

#include "math/functions.hpp"

namespace tenfold::math {

/// Returns the word's previous value.
template <class Word>
TENFOLD_INLINE Word compare_and_swap(Word* word, Word expected, Word desired) {
#ifdef __CUDA_ARCH__
  using Native = If<sizeof(Word) == 8, unsigned long long, Word>;
  return atomicCAS(reinterpret_cast<Native*>(word), Native{expected}, Native{desired});
#else
  return __sync_val_compare_and_swap(word, expected, desired);
#endif
}

/// *word += term, rounded once from the wider type of `term`.
template <class Stored, class Term>
TENFOLD_INLINE void add_to_word(void* word, Term term) {
  Bits<Stored> expected = 0;
  for (;;) {
    const Term sum = fn::add(convert<Term>(bit_cast<Stored>(expected)), term);
    const auto found = compare_and_swap(static_cast<Bits<Stored>*>(word), expected,
                                        bits(canonical(convert<Stored>(sum))));
    if (found == expected) return;
    expected = found;
  }
}

/// `word_stride` is the distance in bytes between the coefficients of a field element.
template <class Stored, class Term>
TENFOLD_INLINE void add_atomically(char* address, i64 word_stride, Term term) {
  if constexpr (Field<Stored>) {
    using Prime = typename Stored::Prime;
    const auto terms = bit_cast<Array<Prime, Stored::kDegree>>(term);
    for (int i = 0; i < Stored::kDegree; ++i) {
      add_to_word<Prime>(address + i * word_stride, terms[i]);
    }
  } else if constexpr (IsComplex<Stored>) {
    add_to_word<typename Stored::Part>(address, term.re);
    add_to_word<typename Stored::Part>(address + sizeof(Stored) / 2, term.im);
  } else {
    add_to_word<Stored>(address, term);
  }
}

}  // namespace tenfold::math
