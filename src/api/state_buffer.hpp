// The states of an Accumulator, on one device.
#pragma once

#include "cuda/runtime/buffer.hpp"
#include "expr/dtype.hpp"

namespace tenfold {

class StateBuffer {
 public:
  StateBuffer() = default;
  StateBuffer(Device device, std::size_t bytes);

  [[nodiscard]] Device device() const {
    return device_ ? Device::cuda(device_->device()) : Device::cpu();
  }
  [[nodiscard]] void* data() const { return device_ ? device_->data() : host_.get(); }
  [[nodiscard]] std::size_t size() const { return bytes_; }
  [[nodiscard]] const std::shared_ptr<cuda::Buffer>& on_device() const { return device_; }
  /// The same states on `device`, shared if they are there already.
  [[nodiscard]] StateBuffer to(Device device, void* stream) const;

 private:
  std::size_t bytes_ = 0;
  std::shared_ptr<i64[]> host_;
  std::shared_ptr<cuda::Buffer> device_;
};

}  // namespace tenfold
