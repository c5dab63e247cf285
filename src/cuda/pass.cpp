#include "cuda/pass.hpp"

#include "cuda/source.hpp"

namespace tenfold::cuda {

Pass::Pass(std::vector<Part> parts, const std::optional<Functor>& functor)
    : parts_(std::move(parts)), source_(generate_source(parts_, functor ? &*functor : nullptr)) {
  const Schedule& first = parts_[0].schedule();
  grid_.blocks = static_cast<unsigned>(parts_.back().schedule().blocks);
  grid_.cluster = first.holds_rows ? first.geometry.splits : 1;
  grid_.shared_bytes = first.shared_bytes;
}

bool Pass::suits(const Bindings& bindings) const {
  return std::ranges::all_of(parts_, [&](const Part& part) {
    return part.suits({bindings, part.phase, part.layout, nullptr});
  });
}

CUfunction Pass::kernel(Context& context) const {
  const Context::Kernel* kernel = kernel_.load(std::memory_order_acquire);
  if (kernel == nullptr || kernel->context != &context) {
    kernel = &context.kernel(source_);
    kernel_.store(kernel, std::memory_order_release);
  }
  return kernel->function;
}

void Pass::launch(Context& context, const Bindings& bindings, void* fed,
                  const Scratch& scratch) const {
  std::array<i64, kMaxParameterBytes / sizeof(i64)> calls;
  i64* call = calls.data();
  for (const Part& part : parts_) {
    part.write_call({bindings, part.phase, part.layout, fed}, scratch, call);
    const std::size_t words = part.call_bytes() / sizeof *call;
    call += words;
  }
  context.launch(kernel(context), grid_, bindings.launch.stream, calls.data());
}

std::vector<std::string> sources_of(const std::deque<Passes>& launches) {
  std::vector<std::string> sources;
  for (const Passes& passes : launches)
    sources.insert(sources.end(), {passes.aligned.source(), passes.other.source()});
  return sources;
}

}  // namespace tenfold::cuda
