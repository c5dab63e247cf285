#include "cpu/allowance.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <string>
#include <vector>

namespace tenfold::cpu {
namespace {

/// Whatever is loaded that may be an OpenMP runtime. Packages bundle theirs under other names.
std::vector<std::string> openmp_libraries() {
  std::vector<std::string> names;
  const auto note = [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
    if (std::filesystem::path(library->dlpi_name).filename().string().find("omp") !=
        std::string::npos)
      static_cast<decltype(names)*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  dl_iterate_phdr(note, &names);
  return names;
}

void add_places(void* library, cpu_set_t& cpus) {
  const auto places = reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_places"));
  const auto size = reinterpret_cast<int (*)(int)>(dlsym(library, "omp_get_place_num_procs"));
  const auto list = reinterpret_cast<void (*)(int, int*)>(dlsym(library, "omp_get_place_proc_ids"));
  for (int place = 0; places != nullptr && place < places(); ++place) {
    std::vector<int> numbers(size(place));
    list(place, numbers.data());
    for (const int number : numbers) CPU_SET(number, &cpus);
  }
}

}  // namespace

cpu_set_t allowed_cpus() {
  cpu_set_t cpus{};
  sched_getaffinity(0, sizeof cpus, &cpus);
  const auto is_set = [](const char* name) { return std::getenv(name) != nullptr; };
  static const bool binds = is_set("OMP_PROC_BIND") || is_set("OMP_PLACES") ||
                            is_set("GOMP_CPU_AFFINITY") || is_set("KMP_AFFINITY");
  if (!binds) return cpus;
  // The search is slow, so it is repeated only when a thread finds itself moved.
  thread_local cpu_set_t seen{};
  thread_local cpu_set_t all{};
  if (CPU_EQUAL(&cpus, &seen)) return all;
  seen = all = cpus;
  for (const std::string& name : openmp_libraries()) {
    if (void* const library = dlopen(name.c_str(), RTLD_LAZY | RTLD_NOLOAD)) {
      add_places(library, all);
      dlclose(library);
    }
  }
  return all;
}

int cpu_quota(const std::filesystem::path& membership, const std::filesystem::path& root) {
  long least = INT_MAX;
  std::ifstream groups(membership);
  for (std::string number, controllers, name; std::getline(groups, number, ':') &&
                                              std::getline(groups, controllers, ':') &&
                                              std::getline(groups, name);) {
    // Version 2 has one hierarchy, and version 1 a folder for each set of controllers.
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos)
      continue;
    // Every ancestor's limit holds too. In a container, only the root may be visible.
    for (auto group = std::filesystem::path(name).relative_path();; group = group.parent_path()) {
      const std::filesystem::path folder = root / controllers / group;
      long quota = 0;
      long period = 0;
      if (controllers.empty()) {
        std::ifstream(folder / "cpu.max") >> quota >> period;
      } else {
        std::ifstream(folder / "cpu.cfs_quota_us") >> quota;
        std::ifstream(folder / "cpu.cfs_period_us") >> period;
      }
      if (quota > 0 && period > 0) least = std::min(least, (quota - 1) / period + 1);
      if (group.empty()) break;
    }
  }
  return static_cast<int>(least);
}

}  // namespace tenfold::cpu
