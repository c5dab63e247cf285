#include "cuda/groups.hpp"

#include <utility>

#include "base/error.hpp"
#include "cuda/families/segments.hpp"
#include "cuda/grouper.hpp"
#include "cuda/pass.hpp"
#include "cuda/target.hpp"

namespace tenfold::cuda {
namespace {

using math::i32;

/// Where the parts of a run's workspace start. The last two take turns in the same bytes.
struct Regions {
  std::size_t indices = 0;  ///< The order of the keys, the table, or the bins.
  std::size_t first_segments = 0;
  std::size_t tickets = 0;
  std::size_t partials = 0;  ///< Or what sorting needs.
  std::size_t end = 0;

  std::size_t add(std::size_t bytes) {
    return std::exchange(end, end + (bytes + kVectorBytes - 1) / kVectorBytes * kVectorBytes);
  }
};

class GroupExecutor final : public tenfold::Executor {
 public:
  GroupExecutor(const Request& request, const Program& program, std::string_view architecture)
      : device_(request.device.index),
        card_(card_of(device_, architecture)),
        grouping_(request.problem.grouping.value()),
        binned_(program.phases[0].binned),
        tiled_(!binned_ && !program.phases[0].reducer->running) {
    for (const Phase& phase : program.phases) layouts_.emplace_back(request, program, phase);
    const GroupPlan plan(request, program, layouts_[0], card_);
    segments_ = plan.segments;
    for (std::size_t i = 0; i < (binned_ ? 2 : layouts_.size()); ++i) {
      const Phase& phase = program.phases[binned_ ? 0 : i];
      const GroupLayout& layout = layouts_[binned_ ? 0 : i];
      // Bins are filled by one launch, and read by the next.
      launches_.emplace_back(request, program, phase, layout, [&](bool aligned) {
        return binned_ ? plan.schedule_bins(phase, layout, i == 1)
                       : plan.schedule(phase, layout, aligned);
      });
    }
    place_regions(program.phases[0], tiled_ ? plan.partial_bytes : 0);
  }

  void check(const Bindings& bindings) const override {
    const Context& context = Context::of(device_);
    const Context::Current current(context, bindings.launch.stream);
    if (bindings.addresses == Addresses::checked) check_pointers(context, bindings);
  }

  void run(const Bindings& given) const override {
    if (grouping_.size == 0) return;
    Context& context = Context::of(device_);
    const Context::Current current(context, given.launch.stream);
    if (given.addresses == Addresses::checked) check_pointers(context, given);
    // Compile every kernel that writes a result before launching any.
    for (const Passes& passes : launches_) passes.for_pointers(given).kernel(context);
    Scratch scratch = context.scratch().acquire(given.launch, workspace_size());
    char* const memory = reinterpret_cast<char*>(scratch.partials);
    scratch.partials = reinterpret_cast<unsigned*>(memory + regions_.partials);
    const auto launch_with = [&](const auto& argument) {
      Bindings bindings = given;
      bindings.given.functor_arguments = std::as_bytes(std::span(&argument, 1));
      for (const Passes& passes : launches_)
        passes.for_pointers(bindings).launch(context, bindings, nullptr, scratch);
    };
    binned_ ? launch_with(start_bins(given, memory))
            : launch_with(start_segments(context, given, memory));
  }

  [[nodiscard]] Family family() const override { return first_schedule().family; }
  [[nodiscard]] std::size_t workspace_size() const override { return regions_.end + kVectorBytes; }
  [[nodiscard]] std::string describe(std::size_t /*phase*/) const override {
    return join(name(family()), "; sm_", card_.architecture, ", ", first_schedule().blocks,
                " blocks, ", grouping_.size, " groups",
                binned_               ? " in bins"
                : has_keys(grouping_) ? " by sorted keys"
                                      : "",
                tiled_ ? join(", in units of ", i64{1} << segments_.shift) : "");
  }
  [[nodiscard]] std::string compile(Artifact artifact, const Bindings& bindings) const override {
    return compile_for(card_, launches_[0].for_pointers(bindings).source(), artifact);
  }
  void precompile(const std::filesystem::path& folder) const override {
    std::vector<std::string> sources = sources_of(launches_);
    sources.push_back(Grouper::source());
    if (grouping_.kind == Grouping::Kind::table)
      sources.push_back(Grouper::upload_source(grouping_.size + 1, card_));
    precompile_for(card_, sources, folder);
  }

 private:
  [[nodiscard]] const Schedule& first_schedule() const {
    return launches_[0].aligned.parts()[0].schedule();
  }
  [[nodiscard]] i64 length() const { return layouts_[0].count; }

  void place_regions(const Phase& phase, std::size_t partial_bytes) {
    const bool sorts = grouping_.kind == Grouping::Kind::keys && !binned_;
    const std::size_t rows =
        is_integral(phase.reducer->results[0])
            ? 1
            : math::Bins(length()).count_row() + (phase.arguments.averages ? 1 : 0);
    index_bytes_ = binned_ ? (1 + rows * segments_.count * segments_.outputs) * sizeof(u64)
                   : sorts ? GroupWords(length(), grouping_.size).keys * sizeof(i32)
                   : grouping_.kind == Grouping::Kind::table
                       ? (grouping_.size + 1) * sizeof(math::TableEntry)
                       : 0;
    has_tickets_ = partial_bytes != 0;
    regions_.indices = regions_.add(index_bytes_);
    regions_.first_segments = regions_.add(tiled_ ? (segments_.tiles + 1) * sizeof(u64) : 0);
    regions_.tickets =
        regions_.add(has_tickets_ ? segments_.tiles * segments_.columns * sizeof(unsigned) : 0);
    regions_.partials =
        regions_.add(std::max({partial_bytes, launches_.back().aligned.workspace_size(),
                               sorts ? Grouper::sorting_bytes(length()) : 0}));
  }

  void check_pointers(const Context& context, const Bindings& bindings) const {
    for (std::size_t i = 0; i + 1 < bindings.table.size(); ++i) {
      if (bindings.table[i + 1].start != bindings.table[i].start)
        context.check_reachable(reinterpret_cast<const void*>(bindings.table[i].address),
                                "an array");
    }
    const bool has_table = grouping_.kind == Grouping::Kind::table;
    if (!has_table && grouping_.indices.shape[0] != 0)
      context.check_reachable(bindings.given.indices, has_keys(grouping_) ? "keys" : "offsets");
    if (grouping_.size != 0)
      launches_[0].aligned.parts()[0].check_pointers(context, bindings, !has_table);
    if (bindings.launch.workspace.data() != nullptr)
      context.check_reachable(bindings.launch.workspace.data(), "workspace");
  }

  [[nodiscard]] math::Indices keys_of(const Bindings& bindings) const {
    if (grouping_.kind == Grouping::Kind::keys)
      return indices_of(grouping_.indices, bindings.given.indices);
    return indices_of(static_cast<const i32*>(bindings.given.indices) +
                      GroupWords(length(), grouping_.size).keys);
  }

  /// These two enqueue what comes before the reduction, and return its argument.
  [[nodiscard]] kernels::Binning start_bins(const Bindings& bindings, char* memory) const {
    cuda::check(driver().cuMemsetD8Async(memory + regions_.indices, 0, index_bytes_,
                                         bindings.launch.stream),
                "clearing bins");
    return {keys_of(bindings),
            reinterpret_cast<u64*>(memory + regions_.indices) + 1,
            reinterpret_cast<unsigned*>(memory + regions_.indices),
            static_cast<unsigned>(length()),
            static_cast<unsigned>(grouping_.size),
            static_cast<unsigned>(segments_.outputs),
            math::Bins(length())};
  }
  [[nodiscard]] kernels::Segments start_segments(Context& context, const Bindings& bindings,
                                                 char* memory) const {
    const Grouper grouper(context, bindings.launch.stream);
    kernels::Segments segments = segments_;
    if (grouping_.kind == Grouping::Kind::table) {
      auto* const table = reinterpret_cast<math::TableEntry*>(memory + regions_.indices);
      grouper.upload(bindings.table, table);
      segments.offsets = starts_of(table);
    } else if (grouping_.kind == Grouping::Kind::segments) {
      segments.offsets = indices_of(grouping_.indices, bindings.given.indices);
    } else {
      auto* const own = reinterpret_cast<i32*>(memory + regions_.indices);
      const bool sorts = grouping_.kind == Grouping::Kind::keys;
      if (sorts)
        grouper.sort(keys_of(bindings), length(), grouping_.size, own, false,
                     memory + regions_.partials);
      const i32* const words = sorts ? own : static_cast<const i32*>(bindings.given.indices);
      segments.offsets = indices_of(words);
      segments.order = words + GroupWords(length(), grouping_.size).order;
    }
    segments.first_segments = reinterpret_cast<u64*>(memory + regions_.first_segments);
    segments.tickets =
        has_tickets_ ? reinterpret_cast<unsigned*>(memory + regions_.tickets) : nullptr;
    if (tiled_) grouper.find_tiles(segments);
    return segments;
  }

  int device_;
  Card card_;
  Grouping grouping_;
  bool binned_;
  bool tiled_;  ///< Its first kernel divides the work into tiles.
  bool has_tickets_ = false;
  std::deque<GroupLayout> layouts_;
  kernels::Segments segments_{};
  std::deque<Passes> launches_;
  std::size_t index_bytes_ = 0;
  Regions regions_;
};

}  // namespace

std::unique_ptr<const tenfold::Executor> make_group_executor(const Request& request,
                                                             const Program& program,
                                                             std::string_view architecture) {
  return std::make_unique<GroupExecutor>(request, program, architecture);
}

}  // namespace tenfold::cuda
