#include "cuda/grouper.hpp"

#include <bit>

#include "base/error.hpp"
#include "plan/executor.hpp"

namespace tenfold::cuda {
namespace {

using kernels::Preparation;
using kernels::Sorting;
using math::i32;

/// Entries in 4 KiB of parameters, and in the 32 KiB that CUDA 12.1 allows.
constexpr int kShortUpload = 254;
constexpr int kLongUpload = 2044;
/// Tickets that a thread clears.
constexpr i64 kTicketsPerThread = 8;

std::string kernel_calling(std::string_view function, std::string_view parameter) {
  return join(
      "#include \"cuda/kernels/prepare.hpp\"\n\nnamespace tenfold::kernels {\n\nTENFOLD_KERNEL(",
      tuning::kStagingBlocksPerSm, ") void tenfold_kernel(TENFOLD_PARAMETER(", parameter,
      ") call) {\n  ", function, "(call);\n}\n\n}  // namespace tenfold::kernels\n");
}

/// The entries that one launch has room for. It takes longer the more it has.
std::size_t upload_room(std::size_t entries, const Card& card) {
  const bool may_be_long = card.driver == 0 || card.driver >= 12010;
  return entries > kShortUpload && may_be_long
             ? std::min<std::size_t>(std::bit_ceil(entries), kLongUpload)
             : kShortUpload;
}

i64 sorting_tiles(i64 length) { return std::max<i64>(ceil_div(length, Sorting::kTile), 1); }

}  // namespace

std::string Grouper::source() { return kernel_calling("prepare_groups", "Preparation"); }

std::string Grouper::upload_source(i64 entries, const Card& card) {
  return kernel_calling("upload_table", join("Upload<", upload_room(entries, card), '>'));
}

std::size_t Grouper::sorting_bytes(i64 length) {
  return (3 * length + kernels::kThreads * (sorting_tiles(length) + 1) + 1) * sizeof(i32);
}

void Grouper::launch(Preparation& call, Preparation::Step step, i64 blocks) const {
  static const std::string& text = *new std::string(source());
  call.step = step;
  const unsigned shared_bytes =
      step <= Preparation::Step::move_keys ? Sorting::kWords * sizeof(i32) : 0;
  context_.launch(context_.kernel(text).function, {static_cast<unsigned>(blocks), 1, shared_bytes},
                  stream_, &call);
}

void Grouper::sort(math::Indices keys, i64 length, i64 size, i32* words, bool copies_keys,
                   void* workspace) const {
  const GroupWords places(length, size);
  auto* const spare = static_cast<i32*>(workspace);
  const i64 tiles = sorting_tiles(length);
  const auto bits = static_cast<int>(std::bit_width(static_cast<u64>(std::max<i64>(size - 1, 1))));
  Preparation call{};
  call.offsets = words;
  Sorting& pass = call.sorting;
  pass = {keys,
          nullptr,
          nullptr,
          nullptr,
          copies_keys ? words + places.keys : nullptr,
          reinterpret_cast<unsigned*>(spare + 3 * length),
          static_cast<unsigned>(length),
          static_cast<unsigned>(size),
          0,
          static_cast<unsigned>(tiles)};
  for (i64 later = (bits - 1) / Sorting::kDigitBits; later >= 0; --later) {
    pass.sorted_keys = spare + later % 2 * length;
    pass.sorted_order = later % 2 == 0 ? words + places.order : spare + 2 * length;
    launch(call, Preparation::Step::count_digits, tiles);
    launch(call, Preparation::Step::scan_counts, kernels::kThreads);
    launch(call, Preparation::Step::move_keys, tiles);
    pass.keys = indices_of(pass.sorted_keys);
    pass.order = pass.sorted_order;
    pass.copy = nullptr;
    pass.shift += Sorting::kDigitBits;
  }
  launch(call, Preparation::Step::find_offsets, size / kernels::kThreads + 1);
}

void Grouper::find_tiles(const kernels::Segments& segments) const {
  Preparation call{};
  call.segments = segments;
  const i64 tickets =
      segments.tickets != nullptr ? static_cast<i64>(segments.tiles * segments.columns) : 0;
  const i64 threads = std::max(static_cast<i64>(segments.tiles) + 1, tickets / kTicketsPerThread);
  launch(call, Preparation::Step::find_tiles, ceil_div(threads, kernels::kThreads));
}

void Grouper::upload(std::span<const math::TableEntry> table, math::TableEntry* to) const {
  const CUfunction kernel =
      context_.kernel(upload_source(std::ssize(table), context_.card())).function;
  const std::size_t most = upload_room(table.size(), context_.card());
  kernels::Upload<kLongUpload> call;
  for (std::size_t done = 0; done < table.size(); done += most) {
    call.to = to + done;
    call.count = std::min(most, table.size() - done);
    std::copy_n(&table[done], call.count, call.entries);
    context_.launch(
        kernel, {static_cast<unsigned>(ceil_div(static_cast<i64>(call.count), kernels::kThreads))},
        stream_, &call);
  }
}

void group_keys(const ConstView& keys, i64 size, i32* words, void* stream) {
  const i64 length = keys.shape[0];
  Context& context = Context::of(keys.device.index);
  const Context::Current current(context, stream);
  if (length != 0) context.check_reachable(keys.data, "keys");
  context.check_reachable(words, "words");
  const Scratch scratch = context.scratch().acquire({stream}, Grouper::sorting_bytes(length));
  Grouper(context, stream)
      .sort(indices_of(keys, keys.data), length, size, words, true, scratch.partials);
}

}  // namespace tenfold::cuda
