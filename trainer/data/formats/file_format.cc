#include "flotilla/trainer/data/formats/file_format.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/bytes/byte_stream.h"
#include "flotilla/trainer/data/bytes/compression.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/tables/table_library.h"

namespace flotilla {
namespace {

constexpr std::array<std::pair<std::string_view, const char*>, 15> kFormatsByExtension = {
    {{".csv", "csv"},
     {".tsv", "tsv"},
     {".jsonl", "jsonl"},
     {".ndjson", "jsonl"},
     {".json", "jsonl"},
     {".parquet", "parquet"},
     {".parq", "parquet"},
     {".pq", "parquet"},
     {".arrow", "arrow"},
     {".arrows", "arrow"},
     {".feather", "arrow"},
     {".ipc", "arrow"},
     {".libsvm", "libsvm"},
     {".svm", "libsvm"},
     {".libfm", "libfm"}}};

// LightGBM and XGBoost keep the first six beside their data. The rest are checksums and notes.
constexpr std::array<std::string_view, 11> kSideFileExtensions = {
    ".weight", ".query", ".group",  ".init", ".position", ".base_margin",
    ".crc",    ".md5",   ".sha256", ".md",   ".names"};

// Returns the extension in lower case. That of a compression does not count.
std::string data_extension_of(std::string_view path) {
  std::filesystem::path name = is_url(path) ? path.substr(0, path.find('?')) : path;
  // pandas' manual names its examples like a.parquet.gzip.
  if (!compression_named_by(name.native()).empty() || name.extension() == ".gzip")
    name.replace_extension();
  return absl::AsciiStrToLower(name.extension().native());
}

constexpr size_t kTellingBytes = 256;

const char* format_of_encoding(TableEncoding encoding) {
  return encoding == TableEncoding::kParquet ? "parquet" : "arrow";
}

// The formats of one family have the same reader.
std::string_view family_of(std::string_view format) {
  if (format == "tsv" || format == "criteo") return "csv";
  return format == "libfm" ? "libsvm" : format;
}

// A database prints an array as {"a",b}, so the colon after the first key tells the two apart.
bool starts_like_json(std::string_view text) {
  text = trim(without_byte_order_mark(text));
  if (!text.starts_with('{')) return false;
  text = trim(text.substr(1));
  const size_t end = text.find('"', 1);
  return text.starts_with('"') && end != text.npos && trim(text.substr(end + 1)).starts_with(':');
}

void refuse_side_file(const std::string& path, const DataFiles& files) {
  const std::string extension = data_extension_of(path);
  if (files.paths.size() < 2 || std::ranges::count(kSideFileExtensions, extension) == 0) return;
  fail(ErrorCode::kBadData,
       "{} is a side file, and holds no rows; move it away, or name only the data with a glob",
       quote(display_name(path)));
}

}  // namespace

std::string format_named_by(std::string_view path) {
  const std::string extension = data_extension_of(path);
  for (const auto& [known, format] : kFormatsByExtension) {
    if (known == extension) return format;
  }
  return "";
}

std::string format_named_by(const DataFiles& files) {
  // A pipe command may print any format.
  if (!files.pipe_command.empty()) return "";
  const std::string* first = nullptr;
  std::string format;
  for (const std::string& path : files.paths) {
    const std::string named = path == kTableInMemory ? "arrow" : format_named_by(path);
    if (named.empty() || family_of(named) == family_of(format)) continue;
    if (first != nullptr) {
      fail(ErrorCode::kConfiguration, "{} is {}, but {} is {}; give files of one format",
           quote(*first), format, quote(path), named);
    }
    first = &path;
    format = named;
  }
  // Hive's parts have no extension.
  if (!format.empty() || files.paths.empty() || !can_read_again(files.paths.front())) return format;
  const std::optional<TableEncoding> encoding =
      table_encoding_of(open_bytes(files.paths.front(), files)->peek(kTellingBytes));
  return encoding ? format_of_encoding(*encoding) : "";
}

std::string format_of_text(std::string_view start, const std::string& schema_format) {
  if (starts_like_json(start)) return "jsonl";
  if (schema_format == "jsonl" && trim(without_byte_order_mark(start)).starts_with('{'))
    return "jsonl";
  return schema_format == "jsonl" || is_table_format(schema_format) ? "csv" : schema_format;
}

std::string format_of_file(const std::string& path, ByteSource& bytes, const DataFiles& files,
                           const std::string& schema_format, bool insists) {
  refuse_side_file(path, files);
  const std::string name = quote(display_name(path));
  const std::string named = files.pipe_command.empty() ? format_named_by(path) : "";
  const std::string_view start = bytes.peek(kTellingBytes);
  std::string format = format_of_text(start, schema_format);
  if (const std::optional<TableEncoding> encoding = table_encoding_of(start)) {
    format = format_of_encoding(*encoding);
  } else if (is_table_format(named) || (insists && is_table_format(schema_format))) {
    fail(ErrorCode::kBadData, "{} is not {}, or is damaged{}", name,
         is_table_format(named) ? named : schema_format,
         named.empty() || is_table_format(named) ? "" : "; its name says " + named);
  } else if (named == "jsonl" ? format_named(schema_format).has_free_columns
                              : insists && schema_format == "jsonl" && family_of(named) != "csv") {
    format = "jsonl";
  }
  if (family_of(format) == family_of(schema_format) || trim(start).empty()) return format;
  if (insists) {
    fail(ErrorCode::kConfiguration, "{} is {}, and not {}; pass --format {}, or leave the file out",
         name, format, schema_format, format);
  }
  if (family_of(schema_format) == "libsvm")
    fail(ErrorCode::kBadData, "{} is {}, but the model reads LIBSVM", name, format);
  return format;
}

std::unique_ptr<ByteSource> open_in_format(const std::string& path, const DataFiles& files,
                                           const std::string& format) {
  std::unique_ptr<ByteSource> bytes = open_bytes(path, files);
  format_of_file(path, *bytes, files, format, /*insists=*/true);
  return bytes;
}

void for_each_line(const DataFiles& files, const Schema& schema,
                   const std::function<void(std::string_view)>& use) {
  int64_t left = deciding_rows(schema);
  for (const std::string& path : files.paths) {
    LineReader lines(open_in_format(path, files, schema.format()), display_name(path));
    while (const std::optional<std::string_view> line = lines.next()) {
      if (trim(*line).empty()) continue;
      use(*line);
      if (--left == 0) return;
    }
  }
}

}  // namespace flotilla
