#include "flotilla/runtime/cpu/instruction_set.h"

#include <dnnl.h>

namespace flotilla {

InstructionSet instruction_set() {
  static const InstructionSet best = [] {
    const auto has = [](dnnl_cpu_isa_t wanted) {
      return (dnnl_get_effective_cpu_isa() & wanted) == wanted;
    };
    if (has(dnnl_cpu_isa_avx512_core_bf16)) return InstructionSet::kAvx512WithBfloat16;
    if (has(dnnl_cpu_isa_avx512_core)) return InstructionSet::kAvx512;
    return has(dnnl_cpu_isa_avx2) ? InstructionSet::kAvx2 : InstructionSet::kPortable;
  }();
  return best;
}

}  // namespace flotilla
