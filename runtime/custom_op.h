// Adding an op from your own program. examples/custom_op.cc shows a whole one.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "flotilla/runtime/desc.h"
#include "flotilla/runtime/tensor.h"

namespace flotilla {

// What all three callbacks see of the op. A context is valid only during its call.
class OpContext {
 public:
  OpContext(const OpContext&) = delete;
  OpContext& operator=(const OpContext&) = delete;

  const OpDesc& op() const;

  // T is one of Attribute's types. Throws if the attribute is missing or of another.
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

// The shape rule runs when the op is appended, where a batch's size is -1, and again before each
// run of the kernel. Each slot holds one dense tensor.
class ShapeRuleContext : public OpContext {
 public:
  using OpContext::OpContext;

  Shape shape(std::string_view input) const;
  DataType dtype(std::string_view input) const;

  void set_output(const std::string& output, DataType dtype, const Shape& shape);

  // The input's type, shape and offsets.
  void set_output_like(const std::string& output, const std::string& input);
};

class GradientMakerContext : public OpContext {
 public:
  using OpContext::OpContext;

  // The names of variables, for the slots of the ops that the maker returns.
  std::string input(std::string_view slot) const;
  std::string output(std::string_view slot) const;

  // Empty if the loss does not depend on that output.
  std::string output_gradient(std::string_view slot) const;

  // One of the returned ops must write it, unless it is empty: then no gradient is needed. A custom
  // op may be given the empty name as an output all the same.
  std::string input_gradient(const std::string& slot);
};

class CpuKernelContext : public OpContext {
 public:
  using OpContext::OpContext;

  // With its shape and offsets.
  const Tensor& input_tensor(std::string_view slot) const;

  template <Element T>
  std::span<const T> input(std::string_view slot) const {
    return input_tensor(slot).values<T>();
  }

  // Zeros, in the shape that the rule gave.
  template <Element T>
  std::span<T> output(std::string_view slot) {
    return output_tensor(slot).mutable_values<T>();
  }

 private:
  Tensor& output_tensor(std::string_view slot);
};

// The callbacks may be called from several threads at once.
struct CustomOp {
  std::string type = {};
  std::function<void(ShapeRuleContext&)> shape_rule = {};
  // Returns the ops, built-in or custom, that give the inputs' gradients. An op may have none.
  std::function<std::vector<OpDesc>(GradientMakerContext&)> gradient_maker = {};
  std::function<void(CpuKernelContext&)> kernel = {};
};

// For the whole process, and once for each type. Every process that builds or loads a program with
// the op must register it first. layers::custom appends it.
void register_op(const CustomOp& op);

}  // namespace flotilla
