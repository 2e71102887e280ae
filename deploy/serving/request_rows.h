#pragma once

#include <array>

#include "flotilla/deploy/serving/request.h"
#include "flotilla/trainer/data/rows/file_rows.h"

namespace flotilla::serving {

// Presents a request's tensors as the rows of a file, so that the parser of all other data reads
// them. The plan and the request must outlive it.
class RequestRows final : public Format {
 public:
  // Refuses a request whose inputs are not the plan's columns.
  RequestRows(const ReadingPlan& plan, const ColumnsByName& columns, const Request& request);

  // The result is valid until the next call.
  RawRow row(int64_t number) {
    current_ = number;
    return {{}, this, number + 1};
  }

  std::unique_ptr<Format> clone() const override;
  std::string locate(int64_t row) const override { return fmt::format("row {}", row); }
  void split(std::string_view /*row*/, std::vector<Cell>& cells) override;

 private:
  struct Input {
    const InputTensor* tensor;
    int column;
    bool is_repeated;
    size_t row_size;
    bool holds_numbers;
    bool holds_words;  // Whether a file has its values as words, as in "3:0.5 17:1".
  };

  // The text of a whole number, or the bytes of a double.
  using Spelling = std::array<char, 24>;

  static Input input_for(const InputTensor& tensor, int position, const Column& column);
  void add_text(const Input& input, std::string_view text, std::vector<Cell>& cells);
  void add_element(const Input& input, const InputElement& element, std::vector<Cell>& cells);

  std::vector<Input> inputs_;
  int64_t current_ = 0;
  std::vector<Spelling> spellings_;  // There is room for each element of a row.
  size_t spellings_used_ = 0;
};

}  // namespace flotilla::serving
