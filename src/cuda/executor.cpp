#include "cuda/executor.hpp"

#include "base/error.hpp"
#include "cuda/target.hpp"

namespace tenfold::cuda {
namespace {

/// No pass asks more of a pointer, so a pass can be chosen before there is a workspace.
constexpr std::size_t kFedAlignment = 32;

/// The parts of a kernel that runs the program's first phases, or none.
std::vector<Part> parts_of(Fusion& fusion, const Request& request, const Program& program,
                           std::span<const Layout> layouts) {
  std::vector<Part> parts;
  std::size_t bytes = 0;
  for (Schedule& schedule : fusion.schedules) {
    const std::size_t i = parts.size();
    parts.emplace_back(request, program, program.phases[i], layouts[i], std::move(schedule), false);
    bytes += parts.back().call_bytes();
  }
  if (bytes > kMaxParameterBytes) return {};
  return parts;
}

}  // namespace

Executor::Executor(const Request& request, const Program& program, std::span<const Layout> layouts,
                   std::string_view architecture)
    : device_(request.device.index), card_(card_of(device_, architecture)) {
  Fusion aligned = fuse_phases(request, program, layouts, card_, true);
  Fusion other = fuse_phases(request, program, layouts, card_, false);
  std::array fused{parts_of(aligned, request, program, layouts),
                   parts_of(other, request, program, layouts)};
  const std::size_t done = std::min(fused[0].size(), fused[1].size());
  const i64 fed_bytes =
      done == 0 ? program.fed_bytes : std::max(aligned.fed_bytes, other.fed_bytes);
  // The partial results that follow move in whole vectors.
  fed_room_ = fed_bytes == 0 ? 0 : (ceil_div(fed_bytes, kFedAlignment) + 1) * kFedAlignment;
  if (done != 0) {
    launches_.emplace_back(std::move(fused));
    sum_of_sets_ = std::move(aligned.sum_of_sets);
  }
  for (std::size_t i = done; i < layouts.size(); ++i) {
    const Phase& phase = sum_of_sets_ ? sum_of_sets_->phase : program.phases[i];
    const Layout& layout = sum_of_sets_ ? sum_of_sets_->layout : layouts[i];
    launches_.emplace_back(request, program, phase, layout, [&](bool is_aligned) {
      return make_schedule(request, phase, layout, card_, is_aligned);
    });
  }
  for (const Passes& passes : launches_) {
    workspace_size_ =
        std::max({workspace_size_, passes.aligned.workspace_size(), passes.other.workspace_size()});
    for (const Part& part : passes.aligned.parts()) parts_.push_back(&part);
  }
  if (fed_room_ != 0) workspace_size_ += fed_room_ + kVectorBytes;
}

void Executor::check_pointers(const Context& context, const Bindings& bindings) const {
  for (const Part* const part : parts_) part->check_pointers(context, bindings, true);
  if (bindings.launch.workspace.data() != nullptr && workspace_size_ != 0) {
    context.check_reachable(bindings.launch.workspace.data(), "workspace");
  }
}

void Executor::check(const Bindings& bindings) const {
  const Context& context = Context::of(device_);
  const Context::Current current(context, bindings.launch.stream);
  check_pointers(context, bindings);
}

void Executor::run(const Bindings& bindings) const {
  Context& context = Context::of(device_);
  const Context::Current current(context, bindings.launch.stream);
  if (bindings.addresses == Addresses::checked) check_pointers(context, bindings);
  // Compile every phase before launching any, so that a failure writes nothing.
  const Pass& first = launches_[0].for_pointers(bindings);
  const auto pass_of = [&](const Passes& passes) -> const Pass& {
    return &passes == &launches_[0] ? first : passes.for_pointers(bindings);
  };
  for (const Passes& passes : launches_) {
    if (passes.writes()) pass_of(passes).kernel(context);
  }
  const bool needs_scratch = launches_.size() > 1 || fed_room_ != 0 || first.workspace_size() != 0;
  Scratch scratch =
      needs_scratch ? context.scratch().acquire(bindings.launch, workspace_size_) : Scratch{};
  void* fed = scratch.partials;
  std::size_t room = fed_room_;
  std::align(kFedAlignment, 0, fed, room);
  const std::size_t fed_words = fed_room_ / sizeof *scratch.partials;
  scratch.partials += fed_words;
  for (const Passes& passes : launches_) {
    if (passes.writes()) pass_of(passes).launch(context, bindings, fed, scratch);
  }
}

std::string Executor::describe(std::size_t phase) const {
  const Schedule& s = parts_[phase]->schedule();
  const kernels::Geometry& g = s.geometry;
  return join(name(s.family), "; sm_", card_.architecture, ", ", s.blocks, " blocks, ", g.across,
              " across x ", g.down, " down, split ", g.splits, ", line ", g.width, ", leaf ",
              s.tree.leaf(), ", ", s.shared_bytes, " B shared",
              s.fills != 0 ? ", holds its input" : "",
              s.totals() != nullptr ? ", keeps totals" : "");
}

std::string Executor::compile(Artifact artifact, const Bindings& bindings) const {
  return compile_for(card_, launches_[0].for_pointers(bindings).source(), artifact);
}

void Executor::precompile(const std::filesystem::path& folder) const {
  precompile_for(card_, sources_of(launches_), folder);
}

}  // namespace tenfold::cuda
