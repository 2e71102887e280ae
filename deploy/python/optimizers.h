// What plain and distributed optimizers share.
#pragma once

#include "flotilla/deploy/python/bindings.h"

namespace flotilla::python {

using GradientPairs = std::vector<std::pair<Variable, Variable>>;

GradientPairs pairs_of(const std::vector<ParameterGradient>& gradients);
std::vector<ParameterGradient> gradients_of(const GradientPairs& pairs);

template <typename Class>
void bind_minimizing(nb::class_<Class>& optimizer) {
  optimizer
      .def(
          "minimize",
          [](const Class& self, const Variable& loss, const std::optional<Program>& startup) {
            return pairs_of(self.minimize(loss, startup));
          },
          "loss"_a, "startup"_a = nb::none(),
          "Appends the gradients and the updates. Returns each parameter with its gradient.")
      .def(
          "apply_gradients",
          [](const Class& self, const GradientPairs& gradients,
             const std::optional<Program>& startup) {
            self.apply_gradients(gradients_of(gradients), startup);
          },
          "gradients"_a, "startup"_a = nb::none(), "Appends the updates for what `backward` gave.");
}

}  // namespace flotilla::python
