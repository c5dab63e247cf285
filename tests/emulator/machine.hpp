// Blocks, warps and barriers on one CPU thread: each CUDA thread is a fiber.
#pragma once

namespace emulator {

unsigned thread_index();
unsigned block_index();
unsigned block_count();
char* shared_memory();
/// That of a block of the same cluster. Aborts if the block has exited.
char* shared_memory_of(unsigned rank);
bool barrier_any(bool vote);
void cluster_barrier();
unsigned word_of_lane(unsigned word, unsigned lane);
unsigned vote(bool yes);
unsigned sum_of_warp(unsigned word);

/// Runs the clusters, their blocks and their warps in shuffled order. Aborts on a deadlock.
void launch(void (*kernel)(const void*), const void* parameter, unsigned blocks, unsigned cluster,
            unsigned shared_bytes);

}  // namespace emulator
