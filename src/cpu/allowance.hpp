// How much of the machine this process may use.
#pragma once

#include <sched.h>

#include <filesystem>

namespace tenfold::cpu {

/// The calling thread's CPUs. If OpenMP has bound it to one place, those of all its places.
cpu_set_t allowed_cpus();

/// The CPUs' worth of time that its control groups allow, rounded up; INT_MAX if they set no limit.
/// `membership` lists the groups, whose folders are under `root`.
int cpu_quota(const std::filesystem::path& membership, const std::filesystem::path& root);

}  // namespace tenfold::cpu
