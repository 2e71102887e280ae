// What commands print on standard output.
#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

namespace flotilla {

using Json = nlohmann::ordered_json;

// Throws if the text cannot be written, as on a full disk.
void print_result(std::string_view text);

// With a line ending. An indent of -1 gives one line.
std::string json_text(const Json& json, int indent = 2);

// Such as 1,234,567.
std::string with_commas(double number);

}  // namespace flotilla
