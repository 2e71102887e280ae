// The functions that register everything in ops/. The build generates their definitions from the
// names of the op files: see cmake/op_families.cmake.
#pragma once

namespace flotilla {

class OpRegistry;
struct Backend;

// Registers every op with its CPU kernels, and then the passes of ops/passes/.
void register_op_families(OpRegistry& registry);

// Adds the ops' CUDA kernels under `backend`. It is defined only in a build with CUDA.
void add_cuda_kernels(OpRegistry& registry, const Backend& backend);

}  // namespace flotilla
