#include "flotilla/runtime/execution/run_inputs.h"

#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

std::shared_ptr<Value> RunInputs::add_read_only(std::shared_ptr<const Value> original,
                                                DeviceMemory* device) {
  read_only_.push_back({std::move(original), device, std::make_shared<Value>()});
  return read_only_.back().local;
}

void RunInputs::begin_run() {
  for (const auto& [value, device] : writable_) {
    for (Tensor* tensor : {&value->tensor, &value->rows.values}) {
      if (tensor->defined() && device_of(*tensor) != device) *tensor = transfer_to(*tensor, device);
    }
  }
  for (ReadOnlyInput& input : read_only_) {
    const Tensor& original = input.original->tensor;
    if (is_same_view(original, input.copied_from)) continue;
    input.local->tensor = transfer_to(original, input.device);
    input.copied_from = device_of(original) == input.device ? Tensor() : original;
  }
}

void RunInputs::end_run() {
  for (ReadOnlyInput& input : read_only_) {
    if (!input.copied_from.defined()) input.local->tensor = Tensor();
  }
}

}  // namespace flotilla
