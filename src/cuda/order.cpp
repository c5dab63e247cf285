#include "cuda/order.hpp"

#include "base/error.hpp"
#include "cuda/families/order.hpp"
#include "cuda/pass.hpp"
#include "cuda/target.hpp"

namespace tenfold::cuda {
namespace {

using Way = OrderPlan::Way;

/// A kernel that finds no quantiles takes only the first member.
struct Argument {
  kernels::Ordered call;
  std::array<double, kernels::kMostQuantiles> q;
};

class OrderExecutor final : public tenfold::Executor {
 public:
  OrderExecutor(const Request& request, const Program& program, std::string_view architecture)
      : device_(request.device.index),
        card_(card_of(device_, architecture)),
        ordering_(request.problem.ordering.value()),
        layout_(request, program) {
    const OrderPlan plan(request, program, layout_, card_);
    const Phase& phase = program.phases[0];
    launches_.emplace_back(request, program, phase, layout_,
                           [&](bool aligned) { return plan.schedule(aligned); });
    if (plan.sorts())
      launches_.emplace_back(request, program, phase, layout_,
                             [&](bool /*aligned*/) { return plan.schedule_sort(); });
    way_ = plan.way;
    call_ = plan.call;
    board_bytes_ = ceil_div(static_cast<i64>(plan.board_bytes), kVectorBytes) * kVectorBytes;
    entry_bytes_ = plan.entry_bytes;
  }

  void check(const Bindings& bindings) const override {
    const Context& context = Context::of(device_);
    const Context::Current current(context, bindings.launch.stream);
    check_pointers(context, bindings);
  }

  void run(const Bindings& bindings) const override {
    if (layout_.results == 0) return;
    Context& context = Context::of(device_);
    const Context::Current current(context, bindings.launch.stream);
    check_pointers(context, bindings);
    // Compile every kernel before launching any.
    for (const Passes& passes : launches_) passes.for_pointers(bindings).kernel(context);
    Run run{*this, context, bindings,
            workspace_size() != 0 ? context.scratch().acquire(bindings.launch, workspace_size())
                                  : Scratch{}};
    if (ordering_.kind != Ordering::Kind::quantile) return run.enqueue({call_, {}});
    for (std::size_t first = 0; first < ordering_.q.size(); first += kernels::kMostQuantiles) {
      Argument argument{call_, {}};
      argument.call.first_result = static_cast<i64>(first);
      argument.call.results = std::min(call_.results, ordering_.q.size() - first);
      std::copy_n(&ordering_.q[first], argument.call.results, argument.q.begin());
      run.enqueue(argument);
    }
  }

  [[nodiscard]] Family family() const override { return schedule().family; }
  [[nodiscard]] std::size_t workspace_size() const override {
    const std::size_t bytes = board_bytes_ + entry_bytes_ * launches_.size();
    return bytes == 0 ? 0 : bytes + kVectorBytes;
  }
  [[nodiscard]] std::string describe(std::size_t /*phase*/) const override {
    return join(name(family()), "; sm_", card_.architecture, ", ", schedule().blocks, " blocks, ",
                std::array{"scanned", "held", "streamed", "in passes"}[static_cast<int>(way_)],
                ", ", schedule().order.value().crew, " threads for a line, split ", call_.chunks,
                ", ", schedule().shared_bytes, " B shared");
  }
  [[nodiscard]] std::string compile(Artifact artifact, const Bindings& bindings) const override {
    return compile_for(card_, launches_[0].for_pointers(bindings).source(), artifact);
  }
  void precompile(const std::filesystem::path& folder) const override {
    precompile_for(card_, sources_of(launches_), folder);
  }

 private:
  struct Run {
    const OrderExecutor& plan;
    Context& context;
    Bindings bindings;
    Scratch scratch;

    void enqueue(Argument argument) {
      kernels::Ordered& call = argument.call;
      char* const memory = reinterpret_cast<char*>(scratch.partials);
      call.board = reinterpret_cast<u64*>(memory);
      call.entries = memory + plan.board_bytes_;
      if (plan.board_bytes_ != 0) {
        cuda::check(driver().cuMemsetD8Async(memory, 0, plan.board_bytes_, bindings.launch.stream),
                    "clearing the board");
      }
      // After its digits, top-k counts what it has chosen in each chunk, and gathers that.
      const unsigned passes = plan.way_ != Way::radix ? 1 : call.digits + (sorts() ? 2 : 0);
      for (; call.first_pass < passes; call.first_pass = call.end_pass) {
        call.end_pass = call.chunks > 1 ? call.first_pass + 1 : passes;
        launch(plan.launches_[0], argument);
      }
      if (sorts()) sort(argument);
    }

    [[nodiscard]] bool sorts() const { return plan.launches_.size() > 1; }
    void sort(Argument& argument) {
      kernels::Ordered& call = argument.call;
      void* spare = static_cast<char*>(call.entries) + plan.entry_bytes_;
      for (u64 run = u64{kernels::kThreads} * kernels::kSortedEach;; run *= 2) {
        const bool is_last = run >= call.results || !plan.ordering_.sorted;
        call.merged_entries = is_last ? nullptr : spare;
        launch(plan.launches_[1], argument);
        if (is_last) return;
        std::swap(call.entries, spare);
        call.sorted_run = run;
      }
    }

    void launch(const Passes& passes, const Argument& argument) {
      bindings.given.functor_arguments =
          std::as_bytes(std::span(&argument, 1)).first(plan.schedule().argument_bytes);
      passes.for_pointers(bindings).launch(context, bindings, nullptr, scratch);
    }
  };

  [[nodiscard]] const Schedule& schedule() const {
    return launches_[0].aligned.parts()[0].schedule();
  }
  void check_pointers(const Context& context, const Bindings& bindings) const {
    if (bindings.addresses != Addresses::checked || layout_.results == 0) return;
    launches_[0].aligned.parts()[0].check_pointers(context, bindings, true);
    if (bindings.launch.workspace.data() != nullptr && workspace_size() != 0)
      context.check_reachable(bindings.launch.workspace.data(), "workspace");
  }

  int device_;
  Card card_;
  Ordering ordering_;
  OrderLayout layout_;
  Way way_;
  kernels::Ordered call_;
  std::size_t board_bytes_;
  std::size_t entry_bytes_;
  std::deque<Passes> launches_;
};

}  // namespace

std::unique_ptr<const tenfold::Executor> make_order_executor(const Request& request,
                                                             const Program& program,
                                                             std::string_view architecture) {
  return std::make_unique<OrderExecutor>(request, program, architecture);
}

}  // namespace tenfold::cuda
