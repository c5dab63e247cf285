#include "cuda/target.hpp"

#include <charconv>

#include "base/error.hpp"
#include "cuda/runtime/context.hpp"
#include "cuda/runtime/disk_cache.hpp"
#include "cuda/runtime/nvrtc.hpp"

namespace tenfold::cuda {

Card card_of(int device, std::string_view name) {
  if (name.empty()) return Context::of(device).card();
  int architecture = 0;
  const char* const end = name.data() + name.size();
  const bool parsed =
      name.starts_with("sm_") && std::from_chars(name.data() + 3, end, architecture).ptr == end;
  if (!parsed || architecture < kOldestArchitecture) {
    fail(Code::invalid_argument, "architecture is '", name,
         "'; expected sm_75 or later, such as sm_90");
  }
  if (architecture == 75) return {architecture, 40, 64 << 10};
  if (architecture == 80 || architecture == 87) return {architecture, 108, 164 << 10};
  const bool data_centre = architecture >= 90 && architecture < 120;
  return {architecture, 132, (data_centre ? 228 : 100) << 10};
}

std::string compile_for(const Card& card, const std::string& source, Artifact artifact) {
  return artifact == Artifact::source ? source : Compiler(card).compile(source, artifact);
}

void precompile_for(const Card& card, std::span<const std::string> sources,
                    const std::filesystem::path& folder) {
  const Compiler compiler(card);
  const DiskCache cache(folder, DiskCache::Folder::named, card, compiler.version());
  for (const std::string& source : sources) {
    if (!cache.load(source) && !cache.store(source, compiler.compile(source, Artifact::cubin)))
      fail(Code::invalid_argument, "cannot write to the folder ", folder,
           "; expected a writable one");
  }
}

}  // namespace tenfold::cuda
