#pragma once

#include <vector>

#include "flotilla/trainer/data/line_source.h"
#include "flotilla/trainer/storage/file.h"

namespace flotilla {

// Every line of these paths, in order and in one pass, so pipes work. "-" is the standard input.
class StreamedLines : public LineSource {
 public:
  explicit StreamedLines(std::vector<std::string> paths) : paths_(std::move(paths)) {}

  std::optional<std::string_view> next() override;
  std::string where() const override;

 private:
  bool read_more();
  std::string name() const;

  std::vector<std::string> paths_;
  size_t opened_ = 0;
  std::optional<File> file_;
  bool at_end_ = true;  // Of the current path.
  std::string buffer_;
  size_t start_ = 0;  // Of the next line in the buffer.
  bool after_carriage_return_ = false;
  int64_t line_number_ = 0;
};

}  // namespace flotilla
