// What the calls that shrink tables share.
#pragma once

#include "flotilla/deploy/python/bindings.h"

namespace flotilla::python {

// Binds shrink(self, leading..., options) as a method that takes ShrinkOptions' fields as keywords.
// `extra` has the names of the leading arguments and the docstring.
template <typename... Leading, typename Class>
void bind_shrink(nb::class_<Class>& owner, const char* name, auto shrink, const auto&... extra) {
  owner.def(
      name,
      [shrink](Class& self, const Leading&... leading, std::optional<int64_t> unseen_periods,
               int64_t min_count, bool ends_period, double show_click_decay, double min_score,
               const std::optional<RowScore>& score) {
        const ShrinkOptions options{unseen_periods,   min_count, ends_period,
                                    show_click_decay, min_score, score.value_or(RowScore())};
        blocking([&] { shrink(self, leading..., options); });
      },
      extra..., nb::kw_only(), "unseen_periods"_a = nb::none(), "min_count"_a = 0,
      "ends_period"_a = true, "show_click_decay"_a = 1.0, "min_score"_a = 0.0,
      "score"_a = nb::none());
}

}  // namespace flotilla::python
