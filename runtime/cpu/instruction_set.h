// Which of the processor's vector instructions Flotilla's own loops use.
#pragma once

namespace flotilla {

// Each set includes the ones before it.
enum class InstructionSet { kPortable, kAvx2, kAvx512, kAvx512WithBfloat16 };

// Returns the best set that the processor has. It follows oneDNN's choice, so DNNL_MAX_CPU_ISA
// limits our loops and oneDNN's products alike.
InstructionSet instruction_set();

}  // namespace flotilla
