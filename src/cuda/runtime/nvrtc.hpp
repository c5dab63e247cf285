// Compiles kernel source with NVRTC, which is loaded on first use. Needs no GPU.
#pragma once

#include <optional>

#include "tenfold/plan.hpp"

namespace tenfold::cuda {

struct Header {
  const char* name;
  const char* text;
};
/// The kernel and math headers, and a digest of them. The build generates these.
std::span<const Header> embedded_headers();
std::string_view embedded_digest();

/// Adds a file to try when the loader's own search finds no NVRTC.
void add_nvrtc_candidate(std::string path);
/// Such as 1300 for 13.0, or nothing if there is no NVRTC.
std::optional<int> nvrtc_version();
std::string nvrtc_compile(const std::string& source, int architecture, Artifact artifact);

}  // namespace tenfold::cuda
