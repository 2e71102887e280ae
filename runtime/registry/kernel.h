#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "flotilla/runtime/place.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"

namespace flotilla {

// One op of a prepared block. Its constructor binds variables and reads attributes, so that `run`
// looks nothing up. `run` checks whatever only the batch can tell.
class Kernel {
 public:
  virtual ~Kernel() = default;
  virtual void run() = 0;
};

using ValueMap = std::map<std::string, std::shared_ptr<Value>, std::less<>>;

// What a kernel's constructor sees. The values it hands out live as long as the kernel.
struct KernelContext {
  const VarDesc& input_desc(std::string_view slot) const {
    return var_in(block, name_in(op.inputs, slot));
  }
  const VarDesc& output_desc(std::string_view slot) const {
    return var_in(block, name_in(op.outputs, slot));
  }

  // The variable must be of this kind.
  Value& value(std::string_view name, VarKind kind = VarKind::kTensor) const;

  const Tensor& input(std::string_view slot) const {
    return value(name_in(op.inputs, slot)).tensor;
  }
  Tensor& output(std::string_view slot) const { return value(name_in(op.outputs, slot)).tensor; }

  std::vector<const Tensor*> inputs(std::string_view slot) const;

  // Null stands for an output that nothing needs.
  std::vector<Tensor*> outputs(std::string_view slot) const;
  Tensor* optional_output(std::string_view slot) const;

  // The type that the op computes in: that of its first floating-point variable.
  DataType float_type() const;

  const OpDesc& op;
  const BlockDesc& block;
  const ValueMap& values;
  const Program& program;
  const Scope& scope;
  Precision precision;
  DeviceMemory* device;  // That of the block's place, wherever the op itself runs.
};

using KernelFactory = std::function<std::unique_ptr<Kernel>(const KernelContext&)>;

// For a kernel that is the same for every type.
template <typename K>
std::unique_ptr<Kernel> make_kernel(const KernelContext& context) {
  return std::make_unique<K>(context);
}

}  // namespace flotilla
