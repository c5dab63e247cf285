#include "cpu/bin_pass.hpp"

#include <sys/mman.h>

#include "cpu/leaf_folder.hpp"
#include "cpu/tasks.hpp"
#include "cpu/writer.hpp"
#include "math/bins.hpp"

namespace tenfold::cpu {
namespace {

using math::Bins;
using math::u32;

/// A thread has bins of its own only if it has this many terms for each.
constexpr i64 kTermsPerBin = 4;

/// The few rows in use of so many bins stay in the L2 cache.
constexpr i64 kNearBins = 8192;
/// Otherwise, terms whose cells are on their way.
constexpr i64 kPrefetchedTerms = 32;
constexpr std::size_t kHugePage = 2 << 20;

/// One thread's cells. Few rows are ever used, so each is made when it first is.
class Cells {
 public:
  /// What a float adds, and where, follows from its sign and exponent and is linear in its
  /// fraction.
  struct Binade {
    u64* row = nullptr;
    u64 first;
    u64 step;
  };

  Cells(Bins bins, i64 count) : bins_(bins), count_(count), rows_(bins.count_row() + 1) {}

  u64* row(u32 index) { return rows_[index] ? rows_[index].get() : make(index); }
  [[nodiscard]] bool has(u32 index) const { return rows_[index] != nullptr; }
  [[nodiscard]] bool are_near() const { return count_ <= kNearBins; }
  /// The cell of a term in some bin, and what it adds there.
  std::pair<u64*, u64> deposit(float x, i64 bin) {
    const Binade& binade = binades_[math::bits(x) >> 23];
    if (binade.row == nullptr) [[unlikely]]
      return first_deposit(x, bin);
    return {binade.row + bin, binade.first + (math::bits(x) & 0x7fffff) * binade.step};
  }
  /// Adds some bins of a row to `sums`.
  void add_to(u64* sums, u32 index, i64 first, i64 count) const {
    for (i64 i = 0; has(index) && i < count; ++i) sums[i] += rows_[index][first + i];
  }

 private:
  [[gnu::noinline]] std::pair<u64*, u64> first_deposit(float x, i64 bin) {
    const Bins::Deposit own = bins_.deposit(x);
    const u32 binade = math::bits(x) >> 23;
    const auto amount = [&](u32 fraction) {
      return bins_.deposit(std::bit_cast<float>(binade << 23 | fraction)).amount;
    };
    if (math::is_finite(x)) binades_[binade] = {row(own.row), amount(0), amount(1) - amount(0)};
    return {row(own.row) + bin, own.amount};
  }
  u64* make(u32 index) {
    rows_[index] = std::make_unique_for_overwrite<u64[]>(count_);
    // With small pages, most terms of a large row would miss in the TLB too.
    void* start = rows_[index].get();
    std::size_t bytes = count_ * sizeof(u64);
    if (std::align(kHugePage, kHugePage, start, bytes) != nullptr)
      madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
    std::fill_n(rows_[index].get(), count_, 0);
    return rows_[index].get();
  }

  Bins bins_;
  i64 count_;
  std::vector<std::unique_ptr<u64[]>> rows_;
  std::array<Binade, 512> binades_{};
};

/// Adds blocks of terms to a thread's cells. Bins are numbered as the outputs are.
class Depositor {
 public:
  Depositor(const SegmentSchedule& schedule, const Frame& frame, Carver& carver)
      : s_(schedule), frame_(frame), map_(schedule.code.map, frame.run, carver) {}

  void add(i64 first, i64 count, math::Indices keys, Bins bins, Cells& cells) {
    const GroupLayout& layout = s_.layout;
    const Phase& phase = s_.code.phase;
    const i64 width = layout.line.extent;
    keys.address += first * keys.stride;
    for (i64 output = 0; output < layout.outputs; ++output) {
      Cursor cursor{frame_.operands, 0};
      cursor.move(layout.lines, output / width);
      cursor.move(&layout.line, output % width);
      cursor.move(&layout.run, first);
      map_.run(1, count, [&](const Instruction& step, char* /*room*/) {
        return Strided{cursor.at[step.a], 0, layout.run.strides[step.a]};
      });
      const auto [value, keep] = phase.channels[0];
      const Terms terms{map_.value(value),
                        keep < 0 ? nullptr : map_.value(keep),
                        count,
                        keys,
                        s_.size,
                        output / width * s_.size * width + output % width,
                        width};
      const DTypeInfo& type = info(phase.map[value].dtype);
      if (type.kind == Kind::real) {
        add_floats(terms, cells);
      } else {
        add_integers(terms, type, cells.row(0));
      }
      if (phase.arguments.averages)
        terms.for_each(
            [counts = cells.row(bins.count_row())](i64 /*i*/, i64 bin) { ++counts[bin]; });
    }
  }

 private:
  struct Terms {
    const char* values;
    const char* keep;
    i64 count;
    math::Indices keys;
    i64 size;
    i64 first_bin;
    i64 bins_per_key;

    /// Calls `visit(i, bin)` for those that count.
    template <class Visit>
    void for_each(Visit visit) const {
      keys.with_type([own = *this, visit](auto get) {
        for (i64 i = 0; i < own.count; ++i) {
          const i64 key = get(i);
          if (static_cast<u64>(key) >= static_cast<u64>(own.size)) [[unlikely]] {
            if (key >= 0) refuse_key(key, own.size);
          } else if (own.keep == nullptr || own.keep[i] != 0) {
            visit(i, own.first_bin + key * own.bins_per_key);
          }
        }
      });
    }
  };

  static void add_floats(const Terms& terms, Cells& cells) {
    const auto* const values = reinterpret_cast<const float*>(terms.values);
    if (cells.are_near()) {
      return terms.for_each([&cells, values](i64 i, i64 bin) {
        const auto [cell, amount] = cells.deposit(values[i], bin);
        *cell += amount;
      });
    }
    // All the cells are found first, so that each can be prefetched.
    std::array<u64*, kBlock + kPrefetchedTerms> places;
    std::array<u64, kBlock> amounts;
    i64 count = 0;
    terms.for_each([&](i64 i, i64 bin) {
      std::tie(places[count], amounts[count]) = cells.deposit(values[i], bin);
      ++count;
    });
    std::fill_n(&places[count], kPrefetchedTerms, amounts.data());
    for (i64 i = 0; i < count; ++i) {
      __builtin_prefetch(places[i + kPrefetchedTerms], 1);
      *places[i] += amounts[i];
    }
  }
  static void add_integers(const Terms& terms, const DTypeInfo& type, u64* sums) {
    std::array<u64, kBlock> amounts;
    const bool extends_sign = type.kind == Kind::signed_int || type.size == 8;
    math::Indices{terms.values, type.size, type.size, extends_sign}.with_type([&](auto get) {
      for (i64 i = 0; i < terms.count; ++i) amounts[i] = get(i);
    });
    terms.for_each([&](i64 i, i64 bin) { sums[bin] += amounts[i]; });
  }

  const SegmentSchedule& s_;
  const Frame& frame_;
  Interpreter map_;
};

/// Adds up the threads' cells of some bins, and writes their results.
class BinWriter {
 public:
  BinWriter(const SegmentSchedule& schedule, const Frame& frame, Carver& carver)
      : code_(schedule.code),
        capacity_(code_.tile_states()),
        states_(code_, capacity_, carver),
        writer_(code_, frame, carver),
        sums_(carver.take<u64>(64 * capacity_)) {}

  void write(i64 first, i64 count, Bins bins, std::span<const Cells> all) {
    u32 lowest = bins.windows();
    u32 end = 0;
    for (u32 row = 0; row < bins.windows(); ++row) {
      if (std::ranges::none_of(all, [&](const Cells& cells) { return cells.has(row); })) continue;
      lowest = std::min(lowest, row);
      end = row + 1;
    }
    for (u32 row = 0; row <= bins.count_row(); ++row) {
      if (row != 0 && row < bins.windows() && (row < lowest || row >= end)) continue;
      std::fill_n(sums_ + row * capacity_, count, 0);
      for (const Cells& cells : all) cells.add_to(sums_ + row * capacity_, row, first, count);
    }
    char* const states = states_.channel(0).memory;
    if (is_integral(code_.reducer.results[0])) {
      std::copy_n(sums_, count, reinterpret_cast<u64*>(states));
    } else {
      for (i64 i = 0; i < count; ++i) {
        const auto cell = [&](u32 row) { return static_cast<i64>(sums_[row * capacity_ + i]); };
        reinterpret_cast<float*>(states)[i] =
            bins.result(cell, lowest, end, code_.phase.arguments.averages);
      }
    }
    writer_.deliver({0, 0, 0, 0, first, count}, states_, {}, nullptr);
  }

 private:
  const Schedule& code_;
  i64 capacity_;
  States states_;
  Writer writer_;
  u64* sums_;
};

}  // namespace

void run_bins(const SegmentSchedule& s, const Frame& frame, math::Indices keys) {
  const i64 length = s.layout.count;
  const i64 count = s.written.outputs;
  const Bins bins(length);
  const i64 threads =
      threads_for(static_cast<double>((length + s.size) * s.layout.outputs) * sizeof(i64));
  const i64 shares = std::min(threads, length / (kTermsPerBin * s.size + 1) + 1);
  std::vector<Cells> all;
  all.reserve(shares);
  while (std::ssize(all) < shares) all.emplace_back(bins, count);
  for_each_task<Depositor>(s, frame, shares, shares, [&](Depositor& depositor, i64 share) {
    const i64 end = length * (share + 1) / shares;
    for (i64 first = length * share / shares; first < end; first += kBlock)
      depositor.add(first, std::min(kBlock, end - first), keys, bins, all[share]);
  });
  const i64 each = s.code.tile_states();
  if (count == 0) return;
  for_each_task<BinWriter>(
      s, frame, threads, ceil_div(count, each), [&](BinWriter& writer, i64 task) {
        writer.write(task * each, std::min(each, count - task * each), bins, all);
      });
}

}  // namespace tenfold::cpu
