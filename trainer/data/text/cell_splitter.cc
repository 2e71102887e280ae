#include "flotilla/trainer/data/text/cell_splitter.h"

#include <csv.h>

#include <bit>

#include "flotilla/runtime/base/text.h"
#include "flotilla/trainer/data/text/byte_block.h"

namespace flotilla {

CellSplitter::CellSplitter(char delimiter)
    : delimiter_(delimiter), parser_(new csv_parser, destroy) {
  csv_init(parser_.get(), CSV_STRICT);
  csv_set_delim(parser_.get(), delimiter);
  csv_set_blk_size(parser_.get(), 4096);
}

void CellSplitter::destroy(csv_parser* parser) {
  csv_free(parser);
  delete parser;
}

std::span<const std::string_view> CellSplitter::split(std::string_view row) {
  const auto [cells, are_bare] = split_at_every_delimiter(row);
  if (are_bare) return cells;
  if (row.find('"') == std::string_view::npos || scan(row) != Quotes::kClosed) {
    for (std::string_view& cell : cells) {
      cell = trim(cell);
      if (cell.size() >= 2 && cell.front() == '"' && cell.back() == '"')
        cell = trim(cell.substr(1, cell.size() - 2));
    }
    return cells;
  }
  cells_.clear();
  size_t start = 0;
  for (const size_t end : ends_) {
    cells_.push_back(trim(std::string_view(text_).substr(start, end - start)));
    start = end;
  }
  return cells_;
}

CellSplitter::Quotes CellSplitter::scan(std::string_view line) {
  const auto scan_with = [&](int options) {
    csv_fini(parser_.get(), nullptr, nullptr, nullptr);
    csv_set_opts(parser_.get(), options);
    text_.clear();
    ends_.clear();
    return scan_more(line);
  };
  const Quotes strict = scan_with(CSV_STRICT);
  if (strict != Quotes::kMalformed || line[parsed_] != '"') return strict;
  // A quote in the middle of a cell, as in 5" disk.
  return scan_with(0) == Quotes::kClosed ? Quotes::kClosed : Quotes::kMalformed;
}

CellSplitter::Quotes CellSplitter::scan_more(std::string_view line) {
  const auto on_cell = [](void* text, size_t size, void* self) {
    auto& splitter = *static_cast<CellSplitter*>(self);
    splitter.text_ += std::string_view(static_cast<const char*>(text), size);
    splitter.ends_.push_back(splitter.text_.size());
  };
  const auto on_row = [](int /*ending*/, void* self) {
    static_cast<CellSplitter*>(self)->row_has_ended_ = true;
  };
  row_has_ended_ = false;
  parsed_ = csv_parse(parser_.get(), line.data(), line.size(), on_cell, on_row, this);
  if (parsed_ != line.size()) return Quotes::kMalformed;
  csv_parse(parser_.get(), "\n", 1, on_cell, on_row, this);
  return row_has_ended_ ? Quotes::kClosed : Quotes::kOpen;
}

CellSplitter::Pieces CellSplitter::split_at_every_delimiter(std::string_view row) {
  size_t count = 0;
  const char* start = row.data();
  uint64_t spaces_and_quotes = 0;
  for (size_t at = 0; at <= row.size(); at += ByteBlock::kSize) {
    if (cells_.size() <= count + ByteBlock::kSize) cells_.resize(2 * (count + ByteBlock::kSize));
    std::string_view* cells = cells_.data();
    const ByteBlock block(row.substr(at));
    uint64_t delimiters = block.equal_to(delimiter_);
    spaces_and_quotes |= block.between('\t', '"') & ~delimiters;
    for (; delimiters != 0; delimiters &= delimiters - 1) {
      const char* end = row.data() + at + std::countr_zero(delimiters);
      cells[count++] = {start, end};
      start = end + 1;
    }
  }
  cells_[count++] = {start, row.data() + row.size()};
  return {std::span(cells_).first(count), spaces_and_quotes == 0};
}

}  // namespace flotilla
