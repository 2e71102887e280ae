#include "flotilla/deploy/serving/request_rows.h"

#include <charconv>
#include <cmath>

#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/data/schema/list_items.h"

namespace flotilla::serving {

RequestRows::RequestRows(const ReadingPlan& plan, const ColumnsByName& columns,
                         const Request& request) {
  std::vector<bool> is_given(plan.schema.columns_size());
  size_t row_elements = 0;
  for (const InputTensor& tensor : request.inputs) {
    const int column = columns.find(tensor.name);
    if (column == ColumnsByName::kNone) {
      refuse(Status::kBadRequest, "the model has no column {}; its columns are {}",
             quote(tensor.name), column_list(plan.schema));
    }
    if (is_given[column])
      refuse(Status::kBadRequest, "the column {} comes twice", quote(tensor.name));
    is_given[column] = true;
    if (!plan.needs(column)) continue;
    row_elements +=
        inputs_.emplace_back(input_for(tensor, column, plan.schema.columns(column))).row_size;
  }
  std::vector<std::string> missing;
  for (int column = 0; column < plan.schema.columns_size(); ++column) {
    if (!is_given[column] && plan.needs(column) && !plan.may_lack(column))
      missing.push_back(plan.schema.columns(column).name());
  }
  if (!missing.empty()) {
    refuse(Status::kBadRequest,
           "the request lacks the column {}; for a missing value, send one row with an empty text",
           quote_some(missing));
  }
  spellings_.resize(row_elements);
}

RequestRows::Input RequestRows::input_for(const InputTensor& tensor, int position,
                                          const Column& column) {
  const bool holds_numbers = column.role() == Column::NUMBERS || column.vector_size() != 0;
  const int64_t size = column.role() == Column::NUMBERS ? column.width() : column.vector_size();
  const int64_t given = tensor.row_size();
  // One text may spell all of a row's numbers.
  const bool fits = holds_numbers
                        ? given == size || (given == 1 && tensor.datatype == Datatype::kBytes)
                        : given == 1 || column.role() != Column::TEXT;
  if (!fits && tensor.rows() != 0) {
    refuse(Status::kBadRequest, "the column {} takes {} for each row, but its shape is {}",
           quote(tensor.name), size > 1 ? fmt::format("{} values", size) : "one value",
           shape_text(tensor.shape));
  }
  return {.tensor = &tensor,
          .column = position,
          .is_repeated = tensor.rows() == 1,
          .row_size = static_cast<size_t>(given),
          .holds_numbers = holds_numbers,
          .holds_words = holds_numbers ? size > 1 && given == 1 && column.vector_size() == 0
                                       : !holds_categories(column)};
}

std::unique_ptr<Format> RequestRows::clone() const { return std::make_unique<RequestRows>(*this); }

void RequestRows::split(std::string_view /*row*/, std::vector<Cell>& cells) {
  spellings_used_ = 0;
  for (const Input& input : inputs_) {
    const size_t first = input.is_repeated ? 0 : current_ * input.row_size;
    for (size_t i = first; i < first + input.row_size; ++i) {
      const InputElement& element = input.tensor->elements[i];
      if (const auto* text = std::get_if<std::string_view>(&element)) {
        add_text(input, *text, cells);
      } else {
        add_element(input, element, cells);
      }
    }
  }
}

// Each of several texts in a row is one item of a list, as in a table's column of lists.
void RequestRows::add_text(const Input& input, std::string_view text, std::vector<Cell>& cells) {
  if (!input.holds_words || is_bracketed_list(text)) {
    cells.emplace_back(input.column, text,
                       input.row_size == 1 ? Cell::Kind::kText : Cell::Kind::kItem);
    return;
  }
  for (std::string_view word = take_word(text); !word.empty(); word = take_word(text))
    cells.emplace_back(input.column, word);
}

void RequestRows::add_element(const Input& input, const InputElement& element,
                              std::vector<Cell>& cells) {
  Spelling& spelling = spellings_[spellings_used_++];
  const auto add_number = [&](double number) {
    std::memcpy(spelling.data(), &number, sizeof number);
    cells.emplace_back(input.column, std::string_view(spelling.data(), sizeof number),
                       Cell::Kind::kNumber);
  };
  std::visit(
      [&]<typename T>(const T& value) {
        if constexpr (std::is_integral_v<T>) {
          if (input.holds_numbers) return add_number(static_cast<double>(value));
          const char* end = std::to_chars(spelling.begin(), spelling.end(), value).ptr;
          cells.emplace_back(input.column, std::string_view(spelling.data(), end),
                             Cell::Kind::kItem);
        } else if constexpr (std::is_same_v<T, float>) {
          add_number(as_written(value));
        } else if constexpr (std::is_same_v<T, double>) {
          add_number(value);
        } else if (input.holds_numbers && input.row_size > 1) {
          add_number(NAN);  // It keeps the place of a vector's missing element.
        }
      },
      element);
}

}  // namespace flotilla::serving
