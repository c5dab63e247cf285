// Hearing of a stream's end, without making it wait.
#include "cuda/runtime/context.hpp"
#include "tenfold/plan.hpp"

namespace tenfold {

void on_completion(Device device, void* stream, std::function<void(std::exception_ptr)> done) {
  if (device.kind == Device::Kind::cpu) {
    done(nullptr);
  } else {
    cuda::Context::of(device.index).notify(stream, std::move(done));
  }
}

std::future<void> completion(Device device, void* stream) {
  const auto promise = std::make_shared<std::promise<void>>();
  std::future<void> future = promise->get_future();
  on_completion(device, stream, [promise](const std::exception_ptr& error) {
    error ? promise->set_exception(error) : promise->set_value();
  });
  return future;
}

}  // namespace tenfold
