// Blocks, warps and barriers on one CPU thread: each CUDA thread is a fiber.
#pragma once

namespace emulator {

unsigned thread_index();
unsigned block_index();
unsigned block_count();
char* shared_memory();
bool barrier_any(bool vote);
unsigned exchange(unsigned word, unsigned distance);

/// Runs the blocks, and the warps of each, in shuffled order. Aborts on a deadlock.
void launch(void (*kernel)(const void*), const void* parameter, unsigned blocks,
            unsigned shared_bytes);

}  // namespace emulator
