// Buffers on the device under test, and a plain reference.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstring>
#include <memory>
#include <vector>

#include "tenfold/tenfold.h"
#include "tenfold/tenfold.hpp"

namespace support {

using namespace tenfold;

/// Calls the CUDA driver, real or emulated. Returns -1 if there is none.
template <class... Arguments>
int driver(const char* function, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library == nullptr
             ? -1
             : reinterpret_cast<int (*)(Arguments...)>(dlsym(library, function))(arguments...);
}

/// Also makes the device's context current in this thread.
inline bool has_cuda() {
  void* context = nullptr;
  return driver("cuInit", 0) == 0 && driver("cuDevicePrimaryCtxRetain", &context, 0) == 0 &&
         driver("cuCtxSetCurrent", context) == 0;
}

template <class T>
class Buffer {
 public:
  Buffer(Device device, std::vector<T> values)
      : device_(device), host_(std::move(values)), data_(host_.data()) {
    if (device.kind == Device::Kind::cpu) return;
    EXPECT_EQ(driver("cuMemAlloc_v2", &data_, bytes()), 0);
    copy(data_, host_.data());
  }
  Buffer(const Buffer&) = delete;
  ~Buffer() {
    if (device_.kind == Device::Kind::cuda) driver("cuMemFree_v2", data_);
  }

  [[nodiscard]] T* data() const { return data_; }
  [[nodiscard]] std::size_t bytes() const { return host_.size() * sizeof(T); }
  [[nodiscard]] View view(DType dtype, const Dims& shape, const Dims& strides = {}) const {
    return {data_, dtype, shape, strides, device_, {data_, bytes()}};
  }
  const std::vector<T>& read() {
    if (device_.kind == Device::Kind::cuda) copy(host_.data(), data_);
    return host_;
  }

 private:
  void copy(void* to, const void* from) const {
    EXPECT_EQ(driver("cuMemcpyAsync", to, from, bytes(), nullptr), 0);
    EXPECT_EQ(driver("cuStreamSynchronize", nullptr), 0);
  }

  Device device_;
  std::vector<T> host_;
  T* data_;
};

class OnDevice : public testing::TestWithParam<Device::Kind> {
 protected:
  void SetUp() override {
    if (GetParam() == Device::Kind::cuda && !has_cuda())
      GTEST_SKIP() << "needs a GPU or the emulator";
  }
  static Device device() { return {GetParam(), 0}; }
};

#define TENFOLD_ON_EACH_DEVICE(suite)                                                       \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(Device::Kind::cpu, Device::Kind::cuda), \
                           [](const auto& each) { return each.index == 0 ? "cpu" : "cuda"; })

template <class T>
tenfold_view vector_of(T& items, tenfold_dtype dtype, const std::int64_t& count) {
  tenfold_view view{};
  view.size = sizeof view;
  view.data = items.data();
  view.dtype = dtype;
  view.rank = 1;
  view.shape = &count;
  return view;
}

template <class Call>
testing::AssertionResult refuses(Code code, std::string_view text, Call call) {
  try {
    call();
  } catch (const Error& error) {
    if (error.code() == code && std::string_view(error.what()).find(text) != std::string_view::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure()
           << "code " << static_cast<int>(error.code()) << ": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}
#define EXPECT_REFUSED(code, text, ...) \
  EXPECT_TRUE(support::refuses(Code::code, text, [&] { __VA_ARGS__; }))

}  // namespace support
