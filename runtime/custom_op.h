// Lets a program add ops of its own to the library. examples/custom_op.cc shows a whole one.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "flotilla/runtime/desc.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

// What each of a custom op's three callbacks can see of the op. The library makes the context and
// owns it, and it is valid only during the call.
class OpContext {
 public:
  OpContext(const OpContext&) = delete;
  OpContext& operator=(const OpContext&) = delete;

  // Returns the op's type, slots and attributes.
  const OpDesc& op() const;

  // Returns an attribute of the op. T is one of Attribute's types. Throws if the attribute is
  // missing or has another type.
  template <typename T>
  T attr(std::string_view name) const {
    return std::get<T>(attribute(name, T{}));
  }

 protected:
  struct State;
  explicit OpContext(State& state) : state_(state) {}
  ~OpContext() = default;

  State& state() const { return state_; }

 private:
  friend struct CustomOpAccess;
  Attribute attribute(std::string_view name, const Attribute& example) const;

  State& state_;
};

// What a shape rule uses to read the types and shapes of the inputs, and to set those of the
// outputs. Each slot holds one dense tensor.
//
// The rule runs when the op is appended, where the size of a batch is -1, and again with the real
// sizes before each run of the kernel.
class ShapeRuleContext : public OpContext {
 public:
  using OpContext::OpContext;

  // These describe the input in the given slot. They throw if the slot has no variable.
  Shape shape(std::string_view input) const;
  DataType dtype(std::string_view input) const;

  // Sets the type and shape of the output in the given slot. The rule must set every output.
  void set_output(const std::string& output, DataType dtype, const Shape& shape);

  // Gives the output the type, shape and offsets of the input.
  void set_output_like(const std::string& output, const std::string& input);
};

// What a gradient maker uses to name the variables of the ops that it returns.
class GradientMakerContext : public OpContext {
 public:
  using OpContext::OpContext;

  // These return the name of the forward op's variable in the given slot.
  std::string input(std::string_view slot) const;
  std::string output(std::string_view slot) const;

  // Returns the name of the gradient of an output. The name is empty if the loss does not depend on
  // that output.
  std::string output_gradient(std::string_view slot) const;

  // Returns the name of the gradient of an input. One of the returned ops must write that variable.
  // The name is empty if the input needs no gradient; a custom op may still be given the empty name
  // as an output.
  std::string input_gradient(const std::string& slot);
};

// What a kernel uses to read its inputs and write its outputs.
class CpuKernelContext : public OpContext {
 public:
  using OpContext::OpContext;

  // Returns the input in the given slot, with its shape and offsets.
  const Tensor& input_tensor(std::string_view slot) const;

  // Returns the elements of the input in the given slot. T must be its type.
  template <Element T>
  std::span<const T> input(std::string_view slot) const {
    return input_tensor(slot).values<T>();
  }

  // Returns the output in the given slot, for the kernel to fill. It starts as zeros, with the type
  // and shape that the rule gave.
  Tensor& output_tensor(std::string_view slot);

  // Returns the elements of that output. T must be its type.
  template <Element T>
  std::span<T> output(std::string_view slot) {
    return output_tensor(slot).mutable_values<T>();
  }
};

// The definition of a custom op. Its callbacks may be called from several threads at once.
struct CustomOp {
  // The op's name in programs, such as "swish".
  std::string type = {};

  // Checks the inputs, and sets the type and shape of each output.
  std::function<void(ShapeRuleContext&)> shape_rule = {};

  // Returns the ops, built-in or custom, that compute the gradients of the inputs. Leave it empty
  // if the op has no gradient.
  std::function<std::vector<OpDesc>(GradientMakerContext&)> gradient_maker = {};

  // Computes the outputs on the CPU.
  std::function<void(CpuKernelContext&)> kernel = {};
};

// Registers the op for the whole process, after which layers::custom can append it to a program.
// Throws if the type is already registered. Every process that builds or loads a program with the
// op must register it first.
void register_op(const CustomOp& op);

}  // namespace flotilla
