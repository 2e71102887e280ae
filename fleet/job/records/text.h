// The forms in which a job writes JSON and numbers.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace flotilla::job {

using Json = nlohmann::ordered_json;

// Returns the text with a line ending. An indent of -1 gives one line.
std::string json_text(const Json& json, int indent = 2);

template <typename T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

// Returns nothing unless `object` has a number under this key. Users may edit a job's files.
template <typename T>
std::optional<T> number_at(const Json& object, const char* key) {
  if (!object.contains(key) || !object[key].is_number()) return std::nullopt;
  return object[key].get<T>();
}

// Returns an empty text unless `object` has a string under this key.
std::string text_at(const Json& object, const char* key);

// Returns a hash as job.json and metrics.jsonl hold it.
std::string hash_in_hex(uint64_t hash);

// Rounds the number, and writes it like 1,234,567.
std::string with_commas(double number);

}  // namespace flotilla::job
