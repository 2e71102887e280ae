#include "flotilla/trainer/data/format.h"

#include <cfloat>
#include <cmath>

#include "flotilla/runtime/fail.h"
#include "flotilla/runtime/text.h"

namespace flotilla {

std::vector<std::string> format_names() { return {"libsvm", "criteo"}; }

std::unique_ptr<Format> make_format(std::string_view name) {
  if (name == "libsvm") return make_libsvm_format();
  if (name == "criteo") return make_criteo_format();
  fail(ErrorCode::kConfiguration, "the format is {}; it must be one of {}", quote(name),
       join(format_names()));
}

bool parse_label(std::string_view text) {
  const std::optional<double> label = parse_number<double>(text);
  if (label != 1 && label != 0 && label != -1) {
    fail(ErrorCode::kBadData, "the label is {}; it must be 1, 0 or -1{}", quote(text),
         label ? "" : ", and the format has no header line");
  }
  return label == 1;
}

double parse_value(std::string_view text) {
  const std::optional<double> value = parse_number<double>(text);
  if (!value || !std::isfinite(*value) || std::abs(*value) > FLT_MAX) {
    fail(ErrorCode::kBadData, "{} is not a finite number within float32's range", quote(text));
  }
  return *value;
}

}  // namespace flotilla
