#include "flotilla/runtime/device/copy_ops.h"

#include "flotilla/runtime/base/spare_core.h"
#include "flotilla/runtime/device/accelerator.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

class CopyKernel : public Kernel {
 public:
  explicit CopyKernel(const KernelContext& context)
      : kind_(context.input_desc("X").kind),
        from_(context.value(name_in(context.op.inputs, "X"), kind_)),
        to_(context.value(name_in(context.op.outputs, "Out"), kind_)),
        target_(context.op.type == kToDevice ? context.accelerator : nullptr) {}

  void run() override {
    if (&to_ != &from_) to_ = {};  // Its memory may be needed.
    if (kind_ == VarKind::kTensor) {
      to_.tensor = copied(from_.tensor);
    } else {
      to_.rows = {from_.rows.ids, copied(from_.rows.values), from_.rows.counts};
    }
  }

 private:
  Tensor copied(const Tensor& tensor) const {
    return target_ == nullptr && &from_ != &to_ ? start_download(tensor) : moved(tensor, target_);
  }

  VarKind kind_;
  const Value& from_;
  Value& to_;
  Accelerator* target_;
};

class WaitKernel : public Kernel {
 public:
  explicit WaitKernel(const KernelContext& context) : accelerator_(context.accelerator) {}

  void run() override {
    SpareCoreUse::offer();
    accelerator_->wait_for_downloads();
  }

 private:
  Accelerator* accelerator_;
};

// A stored program could name these ops too.
template <typename K>
std::unique_ptr<Kernel> kernel_beside_device(const KernelContext& context) {
  if (context.accelerator == nullptr) fail_argument("the op cannot run without a device");
  return make_kernel<K>(context);
}

}  // namespace

void register_copy_ops(OpRegistry& registry) {
  for (const char* type : {kToDevice, kToHost})
    registry.add({.type = type, .kernel = kernel_beside_device<CopyKernel>, .on_host = true});
  registry.add(
      {.type = kWaitForDevice, .kernel = kernel_beside_device<WaitKernel>, .on_host = true});
}

}  // namespace flotilla
