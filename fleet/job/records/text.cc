#include "flotilla/fleet/job/records/text.h"

#include <fmt/format.h>

#include <cmath>

namespace flotilla::job {

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string with_commas(double number) {
  return fmt::to_string(fmt::group_digits(static_cast<uint64_t>(std::llround(number))));
}

}  // namespace flotilla::job
