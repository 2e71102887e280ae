// How a line of text becomes a row. Each format is one file.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace flotilla {

// The inputs that a format's rows give a model.
struct Schema {
  int64_t dense_width = 0;
  std::vector<std::string> slots = {};  // Each holds any number of ids for each row.
  bool weighted = false;                // Whether each id comes with a value.
};

struct Row {
  struct Feature {
    size_t slot;
    int64_t id;
    double value = 1;
  };

  std::optional<bool> label;
  std::vector<double> dense;
  std::vector<Feature> features;
};

// Files that were joined end to end may have one on any line.
inline std::string_view without_byte_order_mark(std::string_view line) {
  return line.starts_with("\xEF\xBB\xBF") ? line.substr(3) : line;
}

// Reads the lines of one input, so it may insist that they are alike.
class Format {
 public:
  virtual ~Format() = default;

  virtual Schema schema() const = 0;

  // Fills in an empty row from a line that is one. Throws the cause if the line is bad.
  virtual void parse(std::string_view line, Row& row) = 0;

  bool is_row(std::string_view line) const { return !is_blank(without_byte_order_mark(line)); }

 private:
  virtual bool is_blank(std::string_view line) const = 0;
};

std::vector<std::string> format_names();
std::unique_ptr<Format> make_format(std::string_view name);

std::unique_ptr<Format> make_criteo_format();
std::unique_ptr<Format> make_libsvm_format();

// 1 is true, and 0 or -1 false.
bool parse_label(std::string_view text);

// A finite number that float32 can hold.
double parse_value(std::string_view text);

}  // namespace flotilla
