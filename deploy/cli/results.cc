#include "flotilla/deploy/cli/results.h"

#include <fmt/format.h>

#include <cmath>
#include <cstdio>

#include "flotilla/runtime/base/fail.h"

namespace flotilla {

void print_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_io("cannot write to", "standard output");
  }
}

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string with_commas(double number) {
  return fmt::to_string(fmt::group_digits(static_cast<uint64_t>(std::llround(number))));
}

}  // namespace flotilla
