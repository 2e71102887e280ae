#include "flotilla/fleet/job/records/text.h"

#include <fmt/format.h>

#include <cmath>

namespace flotilla::job {

std::string json_text(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string text_at(const Json& object, const char* key) {
  return object.contains(key) && object[key].is_string() ? object[key].get<std::string>() : "";
}

std::string hash_in_hex(uint64_t hash) { return fmt::format("{:016x}", hash); }

std::string with_commas(double number) {
  return fmt::to_string(fmt::group_digits(static_cast<uint64_t>(std::llround(number))));
}

}  // namespace flotilla::job
