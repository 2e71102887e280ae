#include "flotilla/runtime/custom_op.h"

#include <algorithm>

#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

template <typename T>
using BySlot = std::map<std::string, T, std::less<>>;

template <typename Map>
auto& in_slot(Map& entries, std::string_view slot) {
  const auto found = entries.find(slot);
  if (found == entries.end()) fail_argument("the slot {} has no variable", quote(slot));
  return found->second;
}

}  // namespace

// What the contexts of a custom op's callbacks read and write. Each callback uses some of the
// members.
struct OpContext::State {
  const OpDesc& op;
  BySlot<VarDesc> inputs = {};
  BySlot<VarDesc> outputs = {};
  BySlot<std::string> offsets_from = {};
  BySlot<const Tensor*> input_tensors = {};
  BySlot<Tensor> output_tensors = {};
  const GradientContext* gradient = nullptr;
  BySlot<std::string> input_gradients = {};
};

// Makes the contexts, whose constructors are not public, and calls the callbacks with them.
struct CustomOpAccess {
  using State = OpContext::State;

  template <typename Context>
  struct ConstructibleContext : Context {
    explicit ConstructibleContext(State& shared) : Context(shared) {}
  };

  template <typename Result, typename Context>
  static Result call(const std::function<Result(Context&)>& callback, State& state) {
    ConstructibleContext<Context> context(state);
    return callback(context);
  }
};

namespace {

using State = CustomOpAccess::State;

void apply_shape_rule(const CustomOp& op, State& state) {
  state.outputs.clear();
  state.offsets_from.clear();
  CustomOpAccess::call(op.shape_rule, state);
  for (const auto& [slot, names] : state.op.outputs) {
    if (!state.outputs.contains(slot))
      fail_argument("the shape rule did not set the output {}", quote(slot));
  }
}

// Calls visit(slot) for each input. It skips a slot with an empty name, which stands for a gradient
// that does not exist.
template <typename Visit>
void for_each_input(const OpDesc& op, Visit visit) {
  for (const auto& [slot, names] : op.inputs) {
    if (!name_in(op.inputs, slot).empty()) visit(slot);
  }
}

void infer(const CustomOp& op, ShapeContext& context) {
  State state{context.op()};
  for_each_input(state.op, [&](const std::string& slot) {
    const VarDesc& input = state.inputs[slot] = context.input(slot);
    expect_var(input.kind == VarKind::kTensor, input, "a dense tensor");
  });
  apply_shape_rule(op, state);
  for (const auto& [slot, names] : state.op.outputs) context.set_output(slot, state.outputs[slot]);
}

// Runs a custom op's shape rule on the real shapes, allocates the outputs, and then calls its
// kernel.
class CustomKernel : public Kernel {
 public:
  CustomKernel(CustomOp op, const KernelContext& context) : op_(std::move(op)), state_{context.op} {
    for_each_input(context.op, [&](const std::string& slot) {
      state_.inputs[slot] = context.input_desc(slot);
      state_.input_tensors[slot] = &context.input(slot);
    });
    for (const auto& [slot, names] : context.op.outputs) {
      if (Tensor* tensor = context.optional_output(slot))
        results_[slot] = {tensor, context.output_desc(slot)};
    }
  }

  void run() override {
    for (auto& [slot, input] : state_.inputs) input.shape = state_.input_tensors[slot]->shape();
    apply_shape_rule(op_, state_);
    for (const auto& [slot, output] : state_.outputs) {
      Tensor& tensor = state_.output_tensors[slot];
      std::ranges::fill(overwrite_bytes(tensor, output.dtype, output.shape), std::byte{0});
      const auto source = state_.offsets_from.find(slot);
      if (source != state_.offsets_from.end())
        share_offsets(tensor, *state_.input_tensors[source->second]);
    }
    CustomOpAccess::call(op_.kernel, state_);
    for (const auto& [slot, result] : results_) {
      const auto& [tensor, declared] = result;
      std::swap(*tensor, state_.output_tensors[slot]);
      expect_tensor(*tensor, declared.dtype, declared.shape, slot);
    }
  }

 private:
  CustomOp op_;
  State state_;
  BySlot<std::pair<Tensor*, VarDesc>> results_;
};

}  // namespace

const OpDesc& OpContext::op() const { return state_.op; }

Attribute OpContext::attribute(std::string_view name, const Attribute& example) const {
  return std::visit(
      [&]<typename T>(const T&) -> Attribute { return flotilla::attr<T>(op(), name); }, example);
}

Shape ShapeRuleContext::shape(std::string_view input) const {
  return in_slot(state().inputs, input).shape;
}

DataType ShapeRuleContext::dtype(std::string_view input) const {
  return in_slot(state().inputs, input).dtype;
}

void ShapeRuleContext::set_output(const std::string& output, DataType dtype, const Shape& shape) {
  state().outputs[output] = {.dtype = dtype, .shape = shape};
  state().offsets_from.erase(output);
}

void ShapeRuleContext::set_output_like(const std::string& output, const std::string& input) {
  state().outputs[output] = in_slot(state().inputs, input);
  state().offsets_from[output] = input;
}

std::string GradientMakerContext::input(std::string_view slot) const {
  return name_in(op().inputs, slot);
}

std::string GradientMakerContext::output(std::string_view slot) const {
  return name_in(op().outputs, slot);
}

std::string GradientMakerContext::output_gradient(std::string_view slot) const {
  output(slot);
  return state().gradient->output_gradients(slot).front();
}

std::string GradientMakerContext::input_gradient(const std::string& slot) {
  input(slot);
  const auto [entry, is_new] = state().input_gradients.try_emplace(slot);
  if (is_new) entry->second = state().gradient->input_gradients(slot).front();
  return entry->second;
}

const Tensor& CpuKernelContext::input_tensor(std::string_view slot) const {
  return *in_slot(state().input_tensors, slot);
}

Tensor& CpuKernelContext::output_tensor(std::string_view slot) {
  return in_slot(state().output_tensors, slot);
}

void register_op(const CustomOp& op) {
  if (op.type.empty() || !op.shape_rule || !op.kernel) {
    fail_argument("the op {} needs a type, a shape rule and a kernel", quote(op.type));
  }
  OpDef def{.type = op.type,
            .infer = [op](ShapeContext& context) { infer(op, context); },
            .kernel =
                [op](const KernelContext& context) {
                  return std::make_unique<CustomKernel>(op, context);
                },
            .is_custom = true};
  if (op.gradient_maker) {
    def.gradient = [maker = op.gradient_maker](const GradientContext& context) {
      State state{.op = context.op, .gradient = &context};
      std::vector<OpDesc> ops = CustomOpAccess::call(maker, state);
      for (const auto& [slot, gradient] : state.input_gradients) {
        if (gradient.empty() || writer_of({.vars = {}, .ops = ops}, gradient) != nullptr) continue;
        fail_argument("the gradient maker of {} returned no op that writes the gradient of {}",
                      signature(context.op), quote(slot));
      }
      std::erase_if(ops, [](const OpDesc& made) { return all_outputs(made).empty(); });
      return ops;
    };
  }
  op_registry().add(std::move(def));
}

}  // namespace flotilla
