// The format jsonl. A row is a JSON object on one line. The keys of a nested object are columns
// named like user.age, and an array gives its column several values.
#include <simdjson.h>

#include <algorithm>
#include <unordered_map>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/data/schema/cell_values.h"

namespace flotilla {
namespace {

// One value of a row that is neither an object nor an array.
struct JsonLeaf {
  enum class Type { kNull, kWhole, kFloat, kText };

  const std::string& column;
  std::string_view text;  // It is valid until the next row is read.
  Type type;
  bool is_in_array;
};

// Walks through rows of JSON. It reuses its buffers, so only one thread may use it.
class JsonWalker {
 public:
  // Calls `use` on each leaf, and throws if the row is not one valid object.
  template <typename Use>
  void walk(std::string_view row, Use use) try {
    padded_.reserve(row.size() + simdjson::SIMDJSON_PADDING);
    padded_ = row;
    simdjson::ondemand::document document =
        parser_.iterate(padded_.data(), padded_.size(), padded_.capacity());
    if (!trim(row).starts_with('{') || !trim(row).ends_with('}')) {
      fail(ErrorCode::kBadData, "{} is not a whole JSON object; each line must be one", quote(row));
    }
    column_.clear();
    walk_object(document.get_object(), 0, false, use);
    if (document.current_location().error() != simdjson::OUT_OF_BOUNDS)
      fail(ErrorCode::kBadData, "{} has more after its JSON object", quote(row));
  } catch (const simdjson::simdjson_error& error) {
    fail(ErrorCode::kBadData, "{} is not valid JSON: {}", quote(row), error.what());
  }

 private:
  template <typename Use>
  void walk_object(simdjson::ondemand::object object, int depth, bool is_in_array, Use& use) {
    if (depth != 0) column_ += '.';
    const size_t prefix = column_.size();
    for (simdjson::ondemand::field field : object) {
      column_.resize(prefix);
      column_ += field.unescaped_key().value();
      walk_value(field.value(), depth + 1, is_in_array, use);
    }
    column_.resize(depth == 0 ? 0 : prefix - 1);
  }

  template <typename Use>
  void walk_value(simdjson::ondemand::value value, int depth, bool is_in_array, Use& use) {
    constexpr int kDeepest = 32;
    if (depth > kDeepest)
      fail(ErrorCode::kBadData, "the JSON is nested deeper than the limit of {}", kDeepest);
    const std::string_view token = trim(value.raw_json_token());
    if (token.starts_with('{')) {
      walk_object(value.get_object(), depth, is_in_array, use);
    } else if (token.starts_with('[')) {
      for (auto item : value.get_array()) walk_value(item.value(), depth + 1, true, use);
    } else if (token.starts_with('"')) {
      use(JsonLeaf{column_, value.get_string().value(), JsonLeaf::Type::kText, is_in_array});
    } else {
      use(JsonLeaf{column_, token == "null" ? "" : token, type_of_literal(token), is_in_array});
    }
  }

  // A number keeps its text, so that no id is rounded. Python writes NaN, although JSON has none.
  static JsonLeaf::Type type_of_literal(std::string_view token) {
    if (token == "null") return JsonLeaf::Type::kNull;
    const std::string_view digits = token.substr(token.starts_with('-') ? 1 : 0);
    const bool is_whole = !digits.empty() && digits.find_first_not_of("0123456789") == digits.npos;
    if (is_whole || token == "true" || token == "false") return JsonLeaf::Type::kWhole;
    if (token == "NaN") return JsonLeaf::Type::kNull;
    if (parse_number<double>(token)) return JsonLeaf::Type::kFloat;
    fail(ErrorCode::kBadData, "{} is not a JSON value", quote(token));
  }

  simdjson::ondemand::parser parser_;
  std::string padded_;
  std::string column_;
};

// Remembers the first few spellings of names, which spares most look-ups their normalising.
class CachedColumns {
 public:
  explicit CachedColumns(const Schema& schema) : columns_(schema) {}

  int find(const std::string& name) {
    if (const auto cached = cache_.find(name); cached != cache_.end()) return cached->second;
    const int column = columns_.find(name);
    if (cache_.size() < size_t{2} * kMaxColumns) cache_.emplace(name, column);
    return column;
  }

  void add(const std::string& name, int column) {
    columns_.add(name, column);
    cache_[name] = column;
  }

 private:
  ColumnsByName columns_;
  std::unordered_map<std::string, int> cache_;
};

class JsonlFormat : public Format {
 public:
  explicit JsonlFormat(const ReadingPlan& plan) : columns_(plan.schema) {}

  // A walker holds only buffers, and cannot be copied.
  JsonlFormat(const JsonlFormat& other) : Format(other), columns_(other.columns_) {}

  std::unique_ptr<Format> clone() const override { return std::make_unique<JsonlFormat>(*this); }

  void split(std::string_view row, std::vector<Cell>& cells) override {
    walker_.walk(row, [&](const JsonLeaf& leaf) {
      const int column = columns_.find(leaf.column);
      if (column == ColumnsByName::kNone || (leaf.text.empty() && !leaf.is_in_array)) return;
      cells.emplace_back(column, leaf.text,
                         leaf.is_in_array ? Cell::Kind::kItem : Cell::Kind::kText);
    });
  }

 private:
  CachedColumns columns_;
  JsonWalker walker_;
};

struct TypeCounts {
  void add(JsonLeaf::Type type) {
    ++values;
    floats += type == JsonLeaf::Type::kFloat ? 1 : 0;
    texts += type == JsonLeaf::Type::kText ? 1 : 0;
  }

  // A little text among floats comes from bad rows.
  bool are_numbers() const { return floats != 0 && texts <= values / 100; }

  int64_t values = 0;
  int64_t floats = 0;
  int64_t texts = 0;
};

// The columns are all the keys that occur, in the order in which they first do.
void find_jsonl_columns(const DataFiles& files, const SchemaOptions& options, Schema& schema) {
  if (!options.layout.columns.empty() || options.layout.no_header)
    fail(ErrorCode::kConfiguration,
         "JSON names its columns, so --columns and --no-header do not apply");
  schema.set_has_header(true);
  CachedColumns positions(schema);
  std::vector<TypeCounts> types;
  const auto add_leaf = [&](const JsonLeaf& leaf) {
    if (trim_all_spaces(leaf.column).empty()) return;
    if (positions.find(leaf.column) == ColumnsByName::kNone) {
      add_column(schema, leaf.column, Column::TEXT);
      positions.add(leaf.column, schema.columns_size() - 1);
      types.emplace_back();
    }
    const int column = positions.find(leaf.column);
    // Spark writes a missing float as the text NaN.
    if (!is_missing(leaf.text)) types[column].add(leaf.type);
    if (leaf.is_in_array) schema.mutable_columns(column)->set_width(kUnmeasuredWidth);
  };
  JsonWalker walker;
  std::optional<Error> first_error;
  for_each_line(files, schema, [&](std::string_view line) {
    try {
      // A bad row gives no column, and is reported when the rows are read.
      walker.walk(line, [](const JsonLeaf&) {});
    } catch (const Error& error) {
      if (!first_error) first_error = error;
      return;
    }
    walker.walk(line, add_leaf);
  });
  if (types.empty() && first_error)
    fail(ErrorCode::kBadData, "the data is not JSON Lines: {}", first_error->what());
  if (types.empty()) fail_no_rows(files);
  for (int c = 0; c < schema.columns_size(); ++c) {
    Column& column = *schema.mutable_columns(c);
    if (column.width() == kUnmeasuredWidth) column.set_role(Column::TEXT_LIST);
    if (types[c].are_numbers()) column.set_role(Column::NUMBERS);
  }
}

}  // namespace

FormatKind jsonl_format() {
  return {.needs_data = [](const SchemaOptions&) { return true; },
          .find_columns = find_jsonl_columns,
          .make = [](const ReadingPlan& plan) -> std::unique_ptr<Format> {
            return std::make_unique<JsonlFormat>(plan);
          },
          .has_free_columns = true};
}

}  // namespace flotilla
