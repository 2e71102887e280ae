// Lets Python functions be the shape rule, the gradient maker and the kernel of a new op.
#include "flotilla/deploy/python/arrays.h"

namespace flotilla::python {
namespace {

// Python can keep a context after its callback has returned, so it gets this in place of the real
// one.
template <typename Context>
struct Lent {
  Context& get() const {
    if (context != nullptr) return *context;
    throw Error(ErrorCode::kFailedPrecondition,
                "an op's context can be used only during the call that it was given to");
  }

  Context* context;
  // A kernel fills these arrays, which are copied to its outputs when it returns.
  std::map<std::string, Array> outputs = {};
};

using LentShapeRule = Lent<ShapeRuleContext>;
using LentGradientMaker = Lent<GradientMakerContext>;
using LentKernel = Lent<CpuKernelContext>;

template <typename Context, typename Result>
using Callback = nb::typed<nb::callable, Result(Lent<Context>)>;

// Lends a context to Python for as long as it lives. Make it with the GIL held.
template <typename Context>
class Loan {
 public:
  explicit Loan(Context& context) : object_(nb::cast(Lent<Context>{&context})) {}
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { lent().context = nullptr; }

  nb::object pass_to(nb::handle callback) const { return callback(object_); }
  Lent<Context>& lent() const { return *nb::inst_ptr<Lent<Context>>(object_); }

 private:
  nb::object object_;
};

// A result that is returned would otherwise be dropped, and the outputs would stay zeros.
void expect_no_result(const nb::object& result, const std::string& advice) {
  if (!result.is_none()) throw Error(ErrorCode::kInvalidArgument, advice + ", and return nothing");
}

void run_shape_rule(nb::handle rule, ShapeRuleContext& context) {
  const nb::gil_scoped_acquire gil;
  expect_no_result(Loan(context).pass_to(rule), "a shape rule must call op.set_output");
}

std::vector<OpDesc> run_gradient_maker(nb::handle maker, GradientMakerContext& context) {
  const nb::gil_scoped_acquire gil;
  std::vector<OpDesc> ops;
  if (!nb::try_cast(Loan(context).pass_to(maker), ops))
    throw Error(ErrorCode::kInvalidArgument, "a gradient maker must return a list of OpDesc");
  return ops;
}

void run_kernel(nb::handle kernel, CpuKernelContext& context) {
  const nb::gil_scoped_acquire gil;
  const Loan loan(context);
  const std::string advice = "a kernel must fill its outputs, as in op.output(\"Out\")[...] = y";
  expect_no_result(loan.pass_to(kernel), advice);
  for (const auto& [slot, array] : loan.lent().outputs) {
    Tensor& output = context.output_tensor(slot);
    Tensor filled = tensor_of(array, output.dtype(), slot);
    if (!output.offsets().empty()) filled.set_offsets(output.offsets());
    output = std::move(filled);
  }
}

void register_python_op(
    const std::string& type, const Callback<ShapeRuleContext, void>& shape_rule,
    const Callback<CpuKernelContext, void>& kernel,
    const std::optional<Callback<GradientMakerContext, std::vector<OpDesc>>>& gradient_maker) {
  // The registry outlives the interpreter, so these references are never given back.
  CustomOp op{.type = type,
              .shape_rule = std::bind_front(run_shape_rule, shape_rule.inc_ref()),
              .kernel = std::bind_front(run_kernel, kernel.inc_ref())};
  if (gradient_maker)
    op.gradient_maker = std::bind_front(run_gradient_maker, gradient_maker->inc_ref());
  register_op(op);
}

template <typename Context>
nb::class_<Lent<Context>> bind_context(nb::module_& module, const char* name, const char* doc) {
  nb::class_<Lent<Context>> context(module, name, doc);
  context.def("op", [](const Lent<Context>& self) { return self.get().op(); })
      .def(
          "attr",
          [](const Lent<Context>& self, const std::string& attribute) {
            const Attributes& attrs = self.get().op().attrs;
            if (!attrs.contains(attribute))
              throw Error(ErrorCode::kInvalidArgument, "the op has no attribute " + attribute);
            return Array(nb::cast(attrs.at(attribute)));
          },
          "name"_a);
  return context;
}

void bind_shape_rule_context(nb::module_& module) {
  bind_context<ShapeRuleContext>(module, "ShapeRuleContext",
                                 "Reads the inputs' types and shapes, and sets the outputs'.")
      .def(
          "shape",
          [](const LentShapeRule& self, const std::string& slot) {
            return tuple_of(self.get().shape(slot));
          },
          "input"_a, "The size of a batch is -1 while the program is being built.")
      .def(
          "dtype",
          [](const LentShapeRule& self, const std::string& slot) {
            return name_of(self.get().dtype(slot));
          },
          "input"_a)
      .def(
          "set_output",
          [](const LentShapeRule& self, const std::string& slot, const Dtype& dtype,
             const GivenShape& shape) {
            self.get().set_output(slot, dtype_of(dtype), shape_of(shape));
          },
          "output"_a, "dtype"_a, "shape"_a)
      .def(
          "set_output_like",
          [](const LentShapeRule& self, const std::string& output, const std::string& input) {
            self.get().set_output_like(output, input);
          },
          "output"_a, "input"_a, "Gives the output the type, shape and offsets of the input.");
}

void bind_gradient_maker_context(nb::module_& module) {
  auto context = bind_context<GradientMakerContext>(
      module, "GradientMakerContext", "Names the variables of the ops that compute the gradients.");
  const auto define = [&](const char* name, auto method, const char* doc) {
    context.def(
        name,
        [method](const LentGradientMaker& self, const std::string& slot) {
          return std::invoke(method, self.get(), slot);
        },
        "slot"_a, doc);
  };
  define("input", &GradientMakerContext::input, "Returns the name of an input.");
  define("output", &GradientMakerContext::output, "Returns the name of an output.");
  define("output_gradient", &GradientMakerContext::output_gradient,
         "The name is empty if the loss does not depend on that output.");
  define("input_gradient", &GradientMakerContext::input_gradient,
         "One of the returned ops must write it. It is empty if the input needs no gradient.");
}

void bind_kernel_context(nb::module_& module) {
  bind_context<CpuKernelContext>(module, "CpuKernelContext", "Has a kernel's inputs and outputs.")
      .def(
          "input",
          [](const LentKernel& self, const std::string& slot) {
            return values_of(self.get().input_tensor(slot));
          },
          "slot"_a, "Returns a copy of an input's values.")
      .def(
          "input_tensor",
          [](const LentKernel& self, const std::string& slot) {
            return array_of(self.get().input_tensor(slot));
          },
          "slot"_a, "Does the same, but returns a Ragged if the input has offsets.")
      .def(
          "output",
          [](LentKernel& self, const std::string& slot) {
            const Tensor& zeros = self.get().output_tensor(slot);
            if (!self.outputs.contains(slot)) self.outputs.emplace(slot, values_of(zeros));
            return self.outputs.at(slot);
          },
          "slot"_a, "Returns the array to fill. It starts as zeros, in the shape rule's shape.");
}

}  // namespace

void bind_custom_ops(nb::module_& module) {
  bind_shape_rule_context(module);
  bind_gradient_maker_context(module);
  bind_kernel_context(module);
  module.def("register_op", register_python_op, "type"_a, nb::kw_only(), "shape_rule"_a, "kernel"_a,
             "gradient_maker"_a = nb::none(),
             "Defines an op for layers.custom. Every process that uses the op must register it.");
}

}  // namespace flotilla::python
