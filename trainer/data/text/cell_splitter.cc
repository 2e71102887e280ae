#include "flotilla/trainer/data/text/cell_splitter.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

// Searches the first 64 bytes of a text at once. Bit i of a result stands for byte i. The text must
// outlive the block.
class ByteBlock {
 public:
  static constexpr size_t kSize = 64;

  explicit ByteBlock(std::string_view text) : bytes_(text.data()) {
    if (text.size() >= kSize) return;
    std::ranges::copy(text, padded_.begin());
    std::fill(padded_.begin() + text.size(), padded_.end(), 0);
    bytes_ = padded_.data();
    present_ = (uint64_t{1} << text.size()) - 1;
  }
  ByteBlock(const ByteBlock&) = delete;

  uint64_t equal_to(char c) const { return between(c, c); }

  // Finds the bytes from `low` to `high` inclusive. Both must be ASCII.
  uint64_t between(char low, char high) const {
    uint64_t found = 0;
#ifdef __SSE2__
    for (size_t at = 0; at < kSize; at += sizeof(__m128i)) {
      const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes_ + at));
      const __m128i inside = _mm_andnot_si128(_mm_cmpgt_epi8(bytes, _mm_set1_epi8(high)),
                                              _mm_cmpgt_epi8(bytes, _mm_set1_epi8(low - 1)));
      found |= static_cast<uint64_t>(_mm_movemask_epi8(inside)) << at;
    }
#else
    for (size_t at = 0; at < kSize; ++at)
      found |= static_cast<uint64_t>(bytes_[at] >= low && bytes_[at] <= high) << at;
#endif
    return found & present_;
  }

 private:
  const char* bytes_;
  uint64_t present_ = UINT64_MAX;
  std::array<char, kSize> padded_;
};

std::string_view without_leading_blanks(std::string_view text) {
  const auto is_blank = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  return text;
}

// Follows the quotes of one row, fragment by fragment, and notes the first breach of CSV's rules.
class QuoteTracker {
 public:
  enum class Fault { kNone, kStrayQuote, kTextAfterQuote };

  QuoteTracker(bool is_in_quotes, bool has_backslash_escapes)
      : is_in_quotes_(is_in_quotes), specials_(has_backslash_escapes ? "\"\\" : "\"") {}

  bool is_in_quotes() const { return is_in_quotes_; }
  Fault first_fault() const { return first_fault_; }

  void advance(std::string_view fragment) {
    if (!is_in_quotes_) {
      fragment = without_leading_blanks(fragment);
      if (!fragment.starts_with('"')) {
        if (fragment.find('"') != std::string_view::npos) note(Fault::kStrayQuote);
        return;
      }
      fragment.remove_prefix(1);
      is_in_quotes_ = true;
    }
    for (size_t at = 0; (at = fragment.find_first_of(specials_)) != std::string_view::npos;) {
      if (fragment[at] == '\\') {
        fragment.remove_prefix(std::min(at + 2, fragment.size()));
        continue;
      }
      fragment.remove_prefix(at + 1);
      if (fragment.starts_with('"')) {
        fragment.remove_prefix(1);
        continue;
      }
      // A single quote closes the cell only if nothing but blanks follows it.
      fragment = without_leading_blanks(fragment);
      if (fragment.empty()) {
        is_in_quotes_ = false;
        return;
      }
      note(fragment.front() == '"' ? Fault::kStrayQuote : Fault::kTextAfterQuote);
    }
  }

 private:
  void note(Fault fault) {
    if (first_fault_ == Fault::kNone) first_fault_ = fault;
  }

  bool is_in_quotes_;
  std::string_view specials_;
  Fault first_fault_ = Fault::kNone;
};

std::span<const std::string_view> without_enclosing_quotes(std::span<std::string_view> cells) {
  for (std::string_view& cell : cells) {
    cell = trim(cell);
    if (cell.size() >= 2 && cell.front() == '"' && cell.back() == '"')
      cell = trim(cell.substr(1, cell.size() - 2));
  }
  return cells;
}

}  // namespace

std::span<const std::string_view> CellSplitter::split(std::string_view row) {
  const auto [fragments, may_have_spaces_or_quotes] = cut_at_delimiters(row);
  if (!may_have_spaces_or_quotes) return fragments;
  const bool has_quotes = row.find('"') != std::string_view::npos;
  if (has_quotes && join_quoted_fragments(row, fragments, Part::kWholeRow) == Quotes::kClosed) {
    // The cells point into this buffer, so it must not grow while they are made.
    unescaped_.clear();
    unescaped_.reserve(row.size());
    for (std::string_view& cell : joined_cells_) cell = trim(unquote(cell));
    return joined_cells_;
  }
  return without_enclosing_quotes(fragments);
}

std::span<const std::string_view> CellSplitter::split_at_every_delimiter(std::string_view row) {
  return without_enclosing_quotes(cut_at_delimiters(row).texts);
}

CellSplitter::Quotes CellSplitter::scan(std::string_view text) {
  if (text.find('"') == std::string_view::npos) return Quotes::kClosed;
  return join_quoted_fragments(text, cut_at_delimiters(text).texts, Part::kStart);
}

bool CellSplitter::closes_with_escapes(std::string_view text) {
  return join_quoted_fragments(text, cut_at_delimiters(text).texts, Part::kWholeRow) ==
         Quotes::kClosed;
}

CellSplitter::Quotes CellSplitter::scan_continuation(std::string_view line) {
  return join_quoted_fragments(line, cut_at_delimiters(line).texts, Part::kContinuation);
}

CellSplitter::Fragments CellSplitter::cut_at_delimiters(std::string_view row) {
  if (delimiter_.size() != 1) return cut_at_long_delimiters(row);
  size_t count = 0;
  const char* start = row.data();
  uint64_t spaces_and_quotes = 0;
  for (size_t at = 0; at <= row.size(); at += ByteBlock::kSize) {
    if (fragments_.size() <= count + ByteBlock::kSize)
      fragments_.resize(2 * (count + ByteBlock::kSize));
    std::string_view* fragments = fragments_.data();
    const ByteBlock block(row.substr(at));
    uint64_t delimiters = block.equal_to(delimiter_.front());
    // This one range holds every kind of space and the quote, and few other characters.
    spaces_and_quotes |= block.between('\t', '"') & ~delimiters;
    for (; delimiters != 0; delimiters &= delimiters - 1) {
      const char* end = row.data() + at + std::countr_zero(delimiters);
      fragments[count++] = {start, end};
      start = end + 1;
    }
  }
  fragments_[count++] = {start, row.data() + row.size()};
  return {std::span(fragments_).first(count), spaces_and_quotes != 0};
}

CellSplitter::Fragments CellSplitter::cut_at_long_delimiters(std::string_view row) {
  const bool is_aligned = delimiter_ == Delimiter::kSpaces;
  const std::string_view delimiter = is_aligned ? " " : std::string_view(delimiter_);
  fragments_.clear();
  for (size_t start = 0, end = 0; start <= row.size(); start = end + delimiter.size()) {
    end = std::min(row.find(delimiter, start), row.size());
    if (!is_aligned || end != start) fragments_.push_back(row.substr(start, end - start));
  }
  if (fragments_.empty()) fragments_.push_back(row.substr(0, 0));
  return {fragments_, true};
}

// Fills `joined_cells_` with the cells, which still have their quotes.
CellSplitter::Quotes CellSplitter::join_quoted_fragments(
    std::string_view row, std::span<const std::string_view> fragments, Part part) {
  const bool is_continuation = part == Part::kContinuation;
  const auto join_cells = [&](bool has_backslash_escapes) {
    has_backslash_escapes_ = has_backslash_escapes;
    joined_cells_.clear();
    QuoteTracker quotes(is_continuation, has_backslash_escapes);
    const char* cell_start = fragments.front().data();
    for (const std::string_view fragment : fragments) {
      if (!quotes.is_in_quotes()) cell_start = fragment.data();
      quotes.advance(fragment);
      if (!quotes.is_in_quotes())
        joined_cells_.emplace_back(cell_start, fragment.data() + fragment.size());
    }
    return quotes;
  };
  QuoteTracker tracker = join_cells(false);
  const bool is_wrong = tracker.first_fault() != QuoteTracker::Fault::kNone ||
                        (part == Part::kWholeRow && tracker.is_in_quotes());
  if (is_wrong && row.find("\\\"") != std::string_view::npos) {
    const QuoteTracker escaped = join_cells(true);
    tracker = escaped.first_fault() == QuoteTracker::Fault::kNone ? escaped : join_cells(false);
  }
  if (tracker.first_fault() == QuoteTracker::Fault::kNone)
    return tracker.is_in_quotes() ? Quotes::kOpen : Quotes::kClosed;
  const bool is_tolerated = tracker.first_fault() == QuoteTracker::Fault::kStrayQuote &&
                            !is_continuation && !tracker.is_in_quotes();
  return is_tolerated ? Quotes::kClosed : Quotes::kMalformed;
}

// Returns the text between the quotes of a quoted cell. Only a cell with a quote in it is copied.
std::string_view CellSplitter::unquote(std::string_view cell) {
  cell = without_leading_blanks(cell);
  if (!cell.starts_with('"')) return cell;
  const std::string_view text = cell.substr(1, cell.rfind('"') - 1);
  if (text.find_first_of(has_backslash_escapes_ ? "\"\\" : "\"") == text.npos) return text;
  const size_t start = unescaped_.size();
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view pair = text.substr(at, 2);
    if (pair == "\"\"" || (has_backslash_escapes_ && (pair == "\\\"" || pair == "\\\\"))) ++at;
    unescaped_ += text[at];
  }
  return std::string_view(unescaped_).substr(start);
}

std::string checked_delimiter(const Delimiter& delimiter) {
  constexpr size_t kLongest = 8;
  const std::string& text = delimiter.text;
  const auto is_allowed = [](char c) {
    return c >= 1 && c <= '~' && c != '"' && c != '\n' && c != '\r';
  };
  if (!text.empty() && text.size() <= kLongest && std::ranges::all_of(text, is_allowed))
    return text;
  fail(ErrorCode::kConfiguration,
       "{} cannot be a delimiter, which is up to {} ASCII characters with no quote or line break",
       quote(text), kLongest);
}

}  // namespace flotilla
