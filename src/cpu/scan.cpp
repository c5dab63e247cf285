// Scans. Each block is scanned by itself, and then takes the totals of the subtrees before it.
#include <bit>

#include "cpu/lines.hpp"
#include "cpu/order.hpp"
#include "cpu/order_loops.hpp"

namespace tenfold::cpu {
namespace {

/// The widest tile of columns, whose blocks have four steps.
constexpr i64 kScannedColumns = kLineBlock / 4;
constexpr int kLevels = 64;

class ScanExecutor final : public LineExecutor {
 public:
  ScanExecutor(const Request& request, const Program& program)
      : LineExecutor(request, program),
        loops_(scan_loops(*phase_.reducer)),
        state_(phase_.reducer->state_size) {
    const i64 most = across_
                         ? std::max(kScannedColumns, kLineBlock / std::max<i64>(layout_.count, 1))
                         : kLineBlock / std::max<i64>(layout_.count, 1);
    piece_ = std::clamp<i64>(layout_.lines.back().extent, 1, std::max<i64>(most, 1));
    span_ = kLineBlock / piece_;
    if (span_ < layout_.count) span_ = static_cast<i64>(std::bit_floor(static_cast<u64>(span_)));
  }

  /// Tasks that share a line read it twice: first for their totals, and then to scan it.
  void run(const Bindings& bindings) const override {
    const Frame frame = frame_of(bindings);
    const i64 workers = threads();
    const i64 steps = chunk(workers, span_);
    const i64 chunks = std::max<i64>(ceil_div(layout_.count, steps), 1);
    const i64 row = piece_ * state_;
    std::vector<char> totals(tiles() * (chunks - 1) * row);
    const auto for_each_chunk = [&](i64 count, bool stores) {
      share_out(workers, tiles() * count, [&](auto take_all) {
        Worker worker(*this, frame);
        take_all([&](i64 task) {
          const i64 tile = task / count;
          worker.scan(tile, task % count, steps, totals.data() + tile * (chunks - 1) * row, stores);
        });
      });
    };
    if (chunks > 1) for_each_chunk(chunks - 1, false);
    // Each total becomes that of the largest subtree that ends with its chunk.
    for (i64 i = 0; i < tiles() * (chunks - 1); ++i) {
      for (i64 half = 1; (i % (chunks - 1) & half) != 0; half *= 2) {
        const char* const earlier = &totals[(i - half) * row];
        loops_.extend(&totals[i * row], 1, piece_, {&earlier, 1});
      }
    }
    for_each_chunk(chunks, true);
  }

 private:
  class Worker {
   public:
    Worker(const ScanExecutor& plan, const Frame& frame)
        : p_(plan),
          tile_(plan, frame),
          row_(plan.piece_ * plan.state_),
          block_(std::min(plan.span_, plan.layout_.count + 1) * row_),
          memory_(std::make_unique_for_overwrite<char[]>(
              2 * block_ + std::bit_width(static_cast<u64>(plan.layout_.count)) * row_)) {}

    /// Writes the chunk's results if it `stores`, or else its total.
    void scan(i64 tile, i64 chunk, i64 steps, char* totals, bool stores) {
      tile_.locate(tile);
      const i64 initial = p_.ordering_.include_initial ? 1 : 0;
      if (stores && chunk == 0 && initial != 0) store_identities();
      const i64 end = std::min((chunk + 1) * steps, p_.layout_.count);
      for (i64 block = 0, first = chunk * steps; first < end; ++block, first += p_.span_) {
        const i64 count = std::min(p_.span_, end - first);
        const LineTile::Block loaded = tile_.load(first, count);
        p_.loops_.start(states(), loaded.values, loaded.keep, tile_.lines() * count);
        count_ = 0;
        for (i64 rest = block; rest != 0; rest &= rest - 1)
          earlier_[count_++] = subtree(std::countr_zero(static_cast<u64>(rest)));
        for (i64 rest = stores ? chunk : 0; rest != 0; rest &= rest - 1)
          earlier_[count_++] = totals + (rest - 1) * row_;
        scan_block(count, std::countr_one(static_cast<u64>(block)), first + count < end, stores);
        if (stores) store(first + initial, count);
      }
      if (!stores) std::copy_n(last_row(p_.span_), width() * p_.state_, totals + chunk * row_);
    }

   private:
    [[nodiscard]] char* states() const { return memory_.get(); }
    /// The latest total of 2^level blocks.
    [[nodiscard]] char* subtree(i64 level) const { return states() + 2 * block_ + level * row_; }
    [[nodiscard]] i64 width() const { return p_.across_ ? tile_.lines() : 1; }
    [[nodiscard]] char* last_row(i64 count) const {
      return states() + (count - 1) * width() * p_.state_;
    }

    /// The block completes a subtree of 2^level. Unless it is `whole`, only its last row is wanted.
    void scan_block(i64 count, int level, bool continues, bool whole) {
      p_.loops_.scan(states(), tile_.lines() / width(), count, width());
      std::span earlier(earlier_.data(), count_);
      if (continues) {
        std::copy_n(last_row(count), width() * p_.state_, subtree(level));
        p_.loops_.extend(subtree(level), 1, width(), earlier.first(level));
      }
      if (earlier.size() > 1 && !p_.phase_.reducer->ordered) {  // One merge then serves for all.
        char* const carry = states() + block_;
        std::copy_n(earlier[0], width() * p_.state_, carry);
        p_.loops_.extend(carry, 1, width(), earlier.subspan(1));
        earlier = earlier.first(1);
        earlier[0] = carry;
      }
      if (!earlier.empty())
        p_.loops_.extend(whole ? states() : last_row(count), whole ? count : 1, width(), earlier);
    }

    void store(i64 first, i64 count) {
      const char* const results = states() + block_;
      p_.loops_.finish(states() + block_, states(), tile_.lines() * count);
      tile_.store(first, count, {&results, 1});
    }

    void store_identities() {
      const std::vector<char> none(tile_.lines() * sizeof(Element));
      p_.loops_.start(states(), none.data(), reinterpret_cast<const math::u8*>(none.data()),
                      tile_.lines());
      store(0, 1);
    }

    const ScanExecutor& p_;
    LineTile tile_;
    i64 row_;    ///< Bytes in a state of each line.
    i64 block_;  ///< The same for a block. No result is larger than its state.
    std::unique_ptr<char[]> memory_;
    std::array<const char*, kLevels> earlier_{};  ///< The subtrees before a block, nearest first.
    std::size_t count_ = 0;
  };

  ScanLoops loops_;
  i64 state_;
  i64 span_;  ///< Steps in a block: a whole line, or else a power of two.
};

}  // namespace

std::unique_ptr<const Executor> make_scan(const Request& request, const Program& program) {
  return std::make_unique<ScanExecutor>(request, program);
}

}  // namespace tenfold::cpu
