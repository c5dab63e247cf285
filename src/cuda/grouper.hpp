// Launches the steps of kernels/prepare.hpp.
#pragma once

#include "cuda/kernels/group_calls.hpp"
#include "cuda/runtime/context.hpp"
#include "plan/groups.hpp"

namespace tenfold::cuda {

/// Enqueues work on one stream, whose context is current.
class Grouper {
 public:
  Grouper(Context& context, void* stream) : context_(context), stream_(stream) {}

  static std::string source();
  /// Of the kernel that brings a table of so many entries to a card.
  static std::string upload_source(i64 entries, const Card& card);
  static std::size_t sorting_bytes(i64 length);

  /// Fills in `GroupWords`, its keys only if `copies_keys`. Keys out of range are left out.
  void sort(math::Indices keys, i64 length, i64 size, math::i32* words, bool copies_keys,
            void* workspace) const;
  void find_tiles(const kernels::Segments& segments) const;
  void upload(std::span<const math::TableEntry> table, math::TableEntry* to) const;

 private:
  void launch(kernels::Preparation& call, kernels::Preparation::Step step, i64 blocks) const;

  Context& context_;
  void* stream_;
};

/// The whole of `tenfold::group_keys` on a GPU, with the pool's memory.
void group_keys(const ConstView& keys, i64 size, math::i32* words, void* stream);

}  // namespace tenfold::cuda
