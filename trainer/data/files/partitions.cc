#include "flotilla/trainer/data/files/partitions.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <set>

#include "flotilla/trainer/data/files/file_listing.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla {
namespace {

// Hive writes a character that a name cannot hold as % and two hexadecimal digits.
std::string without_percent_escapes(std::string_view name) {
  std::string text;
  for (size_t at = 0; at < name.size(); ++at) {
    uint8_t byte = name[at];
    if (byte == '%' && at + 2 < name.size()) {
      const char* digits = &name[at + 1];
      if (uint8_t escaped = 0; std::from_chars(digits, digits + 2, escaped, 16).ptr == digits + 2) {
        byte = escaped;
        at += 2;
      }
    }
    text += static_cast<char>(byte);
  }
  return text;
}

}  // namespace

std::vector<PartitionValue> partition_values(const std::string& path) {
  const std::filesystem::path file = is_url(path) ? path.substr(0, path.find('?')) : path;
  std::vector<PartitionValue> values;
  for (const std::filesystem::path& folder : file.lexically_normal().parent_path()) {
    const std::string_view name = folder.native();
    const size_t equals = name.find('=');
    if (equals == 0 || equals == std::string_view::npos) continue;
    const std::string_view text = name.substr(equals + 1);
    PartitionValue value{without_percent_escapes(name.substr(0, equals)),
                         text == "__HIVE_DEFAULT_PARTITION__" ? "" : without_percent_escapes(text)};
    std::erase_if(values,
                  [&](const PartitionValue& outer) { return outer.column == value.column; });
    values.push_back(std::move(value));
  }
  return values;
}

std::vector<std::string> partition_columns(const DataFiles& files) {
  if (files.paths.empty()) return {};
  std::set<std::string> named;
  for (const std::string& given : files.listing->given_paths()) {
    const bool is_folder = !has_no_file(given) && std::filesystem::is_directory(given);
    for (const PartitionValue& value : partition_values(is_folder ? given + "/file" : given)) {
      if (value.text.find_first_of("*?[") == std::string::npos) named.insert(value.column);
    }
  }
  std::map<std::string, std::vector<std::string>> texts;
  for (const std::string& path : files.paths) {
    for (PartitionValue& value : partition_values(path))
      texts[value.column].push_back(std::move(value.text));
  }
  std::vector<std::string> columns;
  for (const auto& [column, text] : partition_values(files.paths.front())) {
    const std::vector<std::string>& all = texts[column];
    const bool varies = std::ranges::count(all, text) != std::ssize(all);
    if (all.size() == files.paths.size() && (varies || !named.contains(column)))
      columns.push_back(column);
  }
  return columns;
}

}  // namespace flotilla
