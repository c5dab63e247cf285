// One CUDA device: its primary context, its loaded kernels and its scratch memory.
#pragma once

#include "cuda/runtime/scratch.hpp"
#include "cuda/tuning.hpp"

namespace tenfold::cuda {

inline constexpr int kOldestArchitecture = 75;

class Context {
 public:
  /// Created on first use, and kept until the process ends.
  static Context& of(int device);
  static int device_count();

  /// Makes the context current for a scope, and then restores the caller's.
  class Current {
   public:
    explicit Current(const Context& context);
    Current(const Current&) = delete;
    ~Current();

   private:
    CUresult (*pop_)(CUcontext*) = nullptr;
  };

  [[nodiscard]] const Card& card() const { return card_; }
  [[nodiscard]] std::string name() const;
  ScratchPool& scratch() { return scratch_; }

  // These need the context to be current.
  /// From memory, else from the disk cache, else compiled.
  CUfunction kernel(const std::string& source);
  void launch(CUfunction kernel, unsigned blocks, unsigned shared_bytes, CUstream stream,
              void* parameter) const;
  void check_reachable(const void* pointer, std::string_view what) const;

  /// Calls `done` from another thread once the work now in `stream` has finished.
  void notify(CUstream stream, std::function<void(std::exception_ptr)> done) const;

 private:
  struct Kernel {
    std::mutex mutex;
    CUfunction function = nullptr;
  };

  explicit Context(int device);
  [[nodiscard]] CUfunction load(const std::string& source) const;

  int device_;
  Card card_{};
  bool starts_early_ = false;  ///< Kernels overlap their launch with the previous one's work.
  CUcontext handle_ = nullptr;
  ScratchPool scratch_;
  std::mutex mutex_;
  /// Never unloaded: a captured graph may name any of them.
  std::unordered_map<std::string, Kernel> kernels_;
};

}  // namespace tenfold::cuda
