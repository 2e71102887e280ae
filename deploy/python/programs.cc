// Binds programs and their variables, the operators of variables, and the default programs.
#include "flotilla/deploy/python/arrays.h"

namespace flotilla::python {
namespace {

// Makes one of the C++ guards a context manager.
struct Context {
  std::function<std::shared_ptr<void>()> make_guard;
  std::vector<std::shared_ptr<void>> guards = {};
};

template <typename Guard, typename... Args>
Context context_of(const Args&... args) {
  return {[args...] { return std::make_shared<Guard>(args...); }};
}

using BinaryLayer = Variable (*)(VariableRef, VariableRef);

Variable number_like(VariableRef x, double number) {
  if (!is_float(x.dtype()) && number != std::trunc(number))
    throw nb::type_error(
        "a variable of whole numbers cannot be combined with a fraction; cast it first");
  return layers::fill_constant({}, x.dtype(), number);
}

// Returns factor * x + bias.
Variable linear_function(VariableRef x, double factor, double bias) {
  if (is_float(x.dtype())) return layers::scale(x, factor, bias);
  return layers::elementwise_add(layers::elementwise_mul(x, number_like(x, factor)),
                                 number_like(x, bias));
}

void bind_operators(nb::class_<Variable>& variable) {
  using namespace layers;
  const auto define = [&](const char* name, auto call) {
    variable.def(name, call, nb::is_operator());
  };
  for (const auto& [name, layer] : {std::pair("__add__", &elementwise_add),
                                    {"__sub__", elementwise_sub},
                                    {"__mul__", elementwise_mul},
                                    {"__truediv__", elementwise_div},
                                    {"__pow__", elementwise_pow}})
    define(name, [call = layer](VariableRef x, VariableRef y) { return call(x, y, -1); });
  for (const auto& [name, layer] : {std::pair<const char*, BinaryLayer>("__lt__", less_than),
                                    {"__le__", less_equal},
                                    {"__gt__", greater_than},
                                    {"__ge__", greater_equal}}) {
    define(name, layer);
    define(name, [call = layer](VariableRef x, double number) {
      return call(x, number_like(x, number));
    });
  }
  define("__matmul__", [](VariableRef x, VariableRef y) { return matmul(x, y); });
  for (const char* name : {"__add__", "__radd__"})
    define(name, [](VariableRef x, double number) { return linear_function(x, 1, number); });
  for (const char* name : {"__mul__", "__rmul__"})
    define(name, [](VariableRef x, double number) { return linear_function(x, number, 0); });
  define("__sub__", [](VariableRef x, double number) { return linear_function(x, 1, -number); });
  define("__rsub__", [](VariableRef x, double number) { return linear_function(x, -1, number); });
  define("__truediv__",
         [](VariableRef x, double number) { return elementwise_div(x, number_like(x, number)); });
  define("__rtruediv__",
         [](VariableRef x, double number) { return elementwise_div(number_like(x, number), x); });
  define("__pow__",
         [](VariableRef x, double number) { return elementwise_pow(x, number_like(x, number)); });
  variable.def("__neg__", [](VariableRef x) { return linear_function(x, -1, 0); });
  variable.def("__bool__", [](VariableRef) -> bool {
    throw nb::type_error("a Variable has no value until a program runs, so it cannot be tested");
  });
  // NumPy's numbers then leave an operator to the variable.
  variable.attr("__array_ufunc__") = nb::none();
}

void bind_variable(nb::class_<Variable>& variable) {
  variable.def_prop_ro("name", &Variable::name)
      .def_prop_ro("block", &Variable::block)
      .def_prop_ro("program", &Variable::program)
      .def_prop_ro(
          "shape", [](const Variable& x) { return tuple_of(x.shape()); },
          "A first dimension of -1 stands for the size of the batch.")
      .def_prop_ro("dtype", [](const Variable& x) { return name_of(x.dtype()); })
      .def_prop_ro("lod_level", [](const Variable& x) { return x.desc().lod_level; })
      .def_prop_ro("persistable", [](const Variable& x) { return x.desc().persistable; })
      .def_prop_ro("is_parameter", [](const Variable& x) { return x.desc().is_parameter; })
      .def_prop_ro("is_table", [](const Variable& x) { return x.desc().kind == VarKind::kTable; })
      .def_prop_ro(
          "attrs", [](const Variable& x) { return x.desc().attrs; },
          "A stored variable's settings for the optimizer.")
      .def_prop_rw(
          "stop_gradient", [](const Variable& x) { return x.desc().stop_gradient; },
          &Variable::set_stop_gradient,
          "Whether gradients stop here. A stopped parameter is not trained.")
      .def("__repr__", [](const Variable& x) {
        return nb::str("<Variable {!r}: {}{}>").format(x.name(), name_of(x.dtype()), x.shape());
      });
  bind_operators(variable);
}

void bind_program(nb::class_<Program>& program) {
  program.def(nb::init<>())
      .def("global_block", &Program::global_block)
      .def("block", &Program::block, "index"_a)
      .def_prop_ro("num_blocks", &Program::num_blocks)
      .def("create_block", &Program::create_block)
      .def("unique_name", &Program::unique_name, "prefix"_a, "Returns a new name on each call.")
      .def(
          "clone", &Program::clone, "for_test"_a = false,
          "Returns a copy that uses the same parameters. One for testing has only the forward ops.")
      .def("all_parameters", &Program::all_parameters)
      .def_prop_rw("random_seed", &Program::random_seed, &Program::set_random_seed,
                   "The seed of random ops. Initial values follow the startup program's.")
      .def("serialize",
           [](const Program& self) {
             const std::string bytes = self.serialize();
             return nb::bytes(bytes.data(), bytes.size());
           })
      .def_static("parse", [](const nb::bytes& bytes) { return Program::parse(text_of(bytes)); })
      .def("to_string", &Program::to_string)
      .def("__str__", &Program::to_string);
  bind_equality(program);
}

void bind_op_desc(nb::module_& module) {
  static const std::vector<std::string> roles = {"forward", "backward", "optimize",
                                                 "learning-rate"};
  nb::class_<OpDesc>(module, "OpDesc", "One use of an op. Each slot lists its variables' names.")
      .def(
          "__init__",
          [](OpDesc* self, const std::string& type, const Slots& inputs, const Slots& outputs,
             const Attributes& attrs, const std::string& role) {
            new (self) OpDesc{type, inputs, outputs, attrs, enum_of<OpRole>(role, roles)};
          },
          "type"_a, "inputs"_a = nb::dict(), "outputs"_a = nb::dict(), "attrs"_a = nb::dict(),
          "role"_a = "forward")
      .def_ro("type", &OpDesc::type)
      .def_ro("inputs", &OpDesc::inputs)
      .def_ro("outputs", &OpDesc::outputs)
      .def_ro("attrs", &OpDesc::attrs)
      .def_prop_ro("role", [](const OpDesc& op) { return roles[static_cast<int>(op.role)]; });
}

void bind_block(nb::module_& module) {
  nb::class_<Block>(module, "Block", "A list of ops, and the variables that they use.")
      .def_prop_ro("program", &Block::program)
      .def_prop_ro("index", &Block::index)
      .def("has_var", &Block::has_var, "name"_a)
      .def("var", &Block::var, "name"_a)
      .def("vars", &Block::vars)
      .def(
          "create_var",
          [](Block& self, const std::string& name, const GivenShape& shape, const Dtype& dtype,
             const std::string& kind, int lod_level, bool persistable, bool is_parameter,
             bool stop_gradient, const Attributes& attrs) {
            return self.create_var(
                {name, enum_of<VarKind>(kind, {"tensor", "sparse-rows", "table"}), dtype_of(dtype),
                 shape_of(shape), lod_level, persistable, is_parameter, stop_gradient, attrs});
          },
          "name"_a, "shape"_a, "dtype"_a = "float32", nb::kw_only(), "kind"_a = "tensor",
          "lod_level"_a = 0, "persistable"_a = false, "is_parameter"_a = false,
          "stop_gradient"_a = false, "attrs"_a = nb::dict(), "Declares a variable.")
      .def("ops", &Block::ops, "Returns a copy of the ops, in the order that they run.")
      .def("append_op", &Block::append_op, "op"_a,
           "Checks an op's inputs, declares its outputs, and adds it at the end.");
}

}  // namespace

void bind_programs(nb::module_& module) {
  nb::class_<Program> program(module, "Program",
                              "A computation. It holds no values, which are in a Scope.");
  nb::class_<Variable> variable(module, "Variable",
                                "A variable of a program. It takes + - * / ** @ < <= > and >=.");
  bind_op_desc(module);
  bind_block(module);
  bind_program(program);
  bind_variable(variable);

  nb::class_<Context>(module, "Guard", "Switches a default of this thread within a `with` block.")
      .def("__enter__", [](Context& self) { self.guards.push_back(self.make_guard()); })
      .def(
          "__exit__",
          [](Context& self, const nb::args&) {
            if (!self.guards.empty()) self.guards.pop_back();
          },
          nb::sig("def __exit__(self, *exception: object) -> None"));
  module.def("default_main_program", default_main_program,
             "Returns the program that layers add to. Each thread has its own.");
  module.def("default_startup_program", default_startup_program,
             "Returns the program that gives the parameters their initial values.");
  module.def("program_guard", context_of<ProgramGuard, Program, std::optional<Program>>, "main"_a,
             "startup"_a = nb::none(), "Makes these the default programs within a `with` block.");
  module.def("scope_guard", context_of<ScopeGuard, Scope>, "scope"_a,
             "Makes this the global scope within a `with` block.");
  module.def("unique_name_guard", context_of<UniqueNameGuard>,
             "Numbers parameters from 0 again within a `with` block, so that programs share them.");
}

}  // namespace flotilla::python
