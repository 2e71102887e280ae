#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "flotilla/runtime/base/thread_team.h"
#include "flotilla/runtime/place.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"

namespace flotilla {

// Computes one op of a prepared block, which owns it and runs it on one thread at a time. Its
// constructor binds variables and reads attributes, so that `run` looks nothing up. `run` checks
// whatever only the batch can tell, such as its size.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void run() = 0;
};

using ValueMap = std::map<std::string, std::shared_ptr<Value>, std::less<>>;

// What a kernel's constructor sees. The context lasts only for that call, but the values and
// tensors that it returns live as long as the kernel.
struct KernelContext {
  // These return the declaration of the slot's only variable.
  const VarDesc& input_desc(std::string_view slot) const;
  const VarDesc& output_desc(std::string_view slot) const;

  // Returns the value of a variable. Throws unless the variable is of this kind.
  Value& value(std::string_view name, VarKind kind = VarKind::kTensor) const;

  // These return the tensor of the slot's only variable.
  const Tensor& input(std::string_view slot) const;
  Tensor& output(std::string_view slot) const;

  std::vector<const Tensor*> inputs(std::string_view slot) const;

  // In the results of these two, null stands for an output that nothing needs.
  std::vector<Tensor*> outputs(std::string_view slot) const;
  Tensor* optional_output(std::string_view slot) const;

  // Returns the type that the op computes in, which is that of its first floating-point variable.
  DataType float_type() const;

  const OpDesc& op;
  const BlockDesc& block;
  const ValueMap& values;
  const Program& program;
  const Scope& scope;
  Precision precision;
  // The block's device, even for an op on the host. It is null on a CPUPlace.
  DeviceMemory* device;
  // Threads that a kernel on the host may share its work with. Their number must change no bit.
  ThreadTeam& team;
};

using KernelFactory = std::function<std::unique_ptr<Kernel>(const KernelContext&)>;

// A KernelFactory for a kernel class that serves every element type.
template <typename K>
std::unique_ptr<Kernel> make_kernel(const KernelContext& context) {
  return std::make_unique<K>(context);
}

}  // namespace flotilla
