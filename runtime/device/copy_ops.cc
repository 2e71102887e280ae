#include "flotilla/runtime/device/copy_ops.h"

#include "flotilla/runtime/base/idle_core.h"
#include "flotilla/runtime/tensor/device_memory.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

class CopyKernel : public Kernel {
 public:
  explicit CopyKernel(const KernelContext& context)
      : kind_(context.input_desc("X").kind),
        from_(context.value(name_in(context.op.inputs, "X"), kind_)),
        to_(context.value(name_in(context.op.outputs, "Out"), kind_)),
        target_(context.op.type == kToDevice ? context.device : nullptr) {}

  void run() override {
    if (&to_ != &from_) to_ = {};  // Frees the old copy, whose memory the new one may need.
    if (kind_ == VarKind::kTensor) {
      to_.tensor = copy_of(from_.tensor);
    } else {
      to_.rows = {from_.rows.ids, copy_of(from_.rows.values), from_.rows.counts,
                  from_.rows.examples};
    }
  }

 private:
  Tensor copy_of(const Tensor& tensor) const {
    return target_ == nullptr && &from_ != &to_ ? start_download(tensor)
                                                : transfer_to(tensor, target_);
  }

  VarKind kind_;
  const Value& from_;
  Value& to_;
  DeviceMemory* target_;
};

class WaitKernel : public Kernel {
 public:
  explicit WaitKernel(const KernelContext& context) : device_(context.device) {}

  void run() override {
    IdleCoreListener::notify();
    device_->wait_for_downloads();
  }

 private:
  DeviceMemory* device_;
};

// Only `place_ops` adds these ops, but a stored program could name them too, and be run on the CPU.
template <typename K>
std::unique_ptr<Kernel> make_kernel_that_needs_device(const KernelContext& context) {
  if (context.device == nullptr) fail_argument("the op cannot run without a device");
  return make_kernel<K>(context);
}

}  // namespace

void register_copy_ops(OpRegistry& registry) {
  for (const char* type : {kToDevice, kToHost})
    registry.add(
        {.type = type, .kernel = make_kernel_that_needs_device<CopyKernel>, .on_host = true});
  registry.add({.type = kWaitForDevice,
                .kernel = make_kernel_that_needs_device<WaitKernel>,
                .on_host = true});
}

}  // namespace flotilla
