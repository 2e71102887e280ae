#pragma once

#include "flotilla/runtime/base/log.h"
#include "flotilla/trainer/data/rows/row_parser.h"

namespace flotilla {

// Skips and counts bad rows, up to a limit. It logs the first few, unless it is quiet. Only one
// thread may use it.
class BadRows {
 public:
  explicit BadRows(int64_t limit, bool is_quiet = false) : limit_(limit), is_quiet_(is_quiet) {}

  int64_t count() const { return count_; }

  // Parses `text` into `row`, and returns whether the row is good. Throws if a bad row exceeds the
  // limit.
  bool parse(RowParser& parser, const RawRow& text, Row& row) {
    constexpr int64_t kMaxLogged = 10;
    try {
      parser.parse(text, row);
      return true;
    } catch (const Error& error) {
      if (limit_ == 0) throw;
      if (++count_ > limit_)
        fail(error.code(), "{}; that makes more bad rows than the {} of --max-bad-rows",
             error.what(), limit_);
      if (!is_quiet_ && count_ <= kMaxLogged)
        log(LogLevel::kWarning, "skipped {}{}", error.what(),
            count_ == kMaxLogged ? "; further bad rows are only counted" : "");
      return false;
    }
  }

 private:
  int64_t limit_;
  bool is_quiet_;
  int64_t count_ = 0;
};

}  // namespace flotilla
