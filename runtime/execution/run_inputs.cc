#include "flotilla/runtime/execution/run_inputs.h"

#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

std::shared_ptr<Value> RunInputs::borrow(std::shared_ptr<const Value> original, DeviceMemory* home) {
  return loans_.emplace_back(Loan{std::move(original), home, std::make_shared<Value>()}).stand_in;
}

void RunInputs::begin_run() {
  for (const auto& [value, home] : moved_) {
    for (Tensor* tensor : {&value->tensor, &value->rows.values}) {
      if (tensor->defined() && device_of(*tensor) != home) *tensor = transfer_to(*tensor, home);
    }
  }
  for (Loan& loan : loans_) {
    const Tensor& original = loan.original->tensor;
    if (is_same_view(original, loan.copied)) continue;
    loan.stand_in->tensor = transfer_to(original, loan.home);
    loan.copied = device_of(original) == loan.home ? Tensor() : original;
  }
}

void RunInputs::end_run() {
  for (Loan& loan : loans_) {
    if (!loan.copied.defined()) loan.stand_in->tensor = Tensor();
  }
}

}  // namespace flotilla
