#include "api/state_buffer.hpp"

namespace tenfold {

StateBuffer::StateBuffer(Device device, std::size_t bytes) : bytes_(bytes) {
  if (device.kind == Device::Kind::cuda) {
    device_ = std::make_shared<cuda::Buffer>(device.index, bytes);
  } else {
    host_ = std::make_shared<i64[]>(bytes / 8 + 1);
  }
}

StateBuffer StateBuffer::to(Device device, void* stream) const {
  if (device == this->device()) return *this;
  if (device_ && device.kind == Device::Kind::cuda)
    return to(Device::cpu(), stream).to(device, stream);
  StateBuffer copy(device, bytes_);
  if (device_) {
    device_->download({static_cast<std::byte*>(copy.data()), bytes_});
  } else {
    copy.device_->upload({static_cast<const std::byte*>(data()), bytes_}, stream);
  }
  return copy;
}

}  // namespace tenfold
