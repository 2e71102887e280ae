// What the text of one cell stands for. These throw the cause, with the text in it.
#pragma once

#include <cstdint>
#include <string_view>

namespace flotilla {

// Whether it is empty, or one of the usual marks such as ?, NA and null.
bool is_missing(std::string_view text);

// A finite number that float32 can hold.
double parse_value(std::string_view text);

// The same, or NaN if it is missing. True and false are 1 and 0.
double parse_measurement(std::string_view text);

// Hashed ids are written with or without a sign.
int64_t parse_id(std::string_view text, std::string_view advice_on_fractions = "");

// Saved models depend on this.
int64_t hash_category(std::string_view text, uint64_t column_hash);

void expect_utf8(std::string_view text);

}  // namespace flotilla
