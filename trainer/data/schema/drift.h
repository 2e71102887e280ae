// Tells whether the columns of some rows are of the kind that a model was trained on. New ids and
// numbers that have moved are ordinary. It takes positive evidence of a mistake, such as other
// units or another spelling of known values, to refuse a column.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "flotilla/trainer/data/schema/column_profile.h"

namespace flotilla {

class DriftCheck {
 public:
  // `allowed` has the names or globs of the columns that pass whatever they hold. Throws if one
  // matches no column. The schema must outlive the check.
  DriftCheck(const Schema& trained, const std::vector<std::string>& allowed, bool is_piped);

  // From now on, only categories that have values are checked. It suits further training, which can
  // learn from numbers that have moved and can do without a column.
  void check_only_spellings() { checks_numbers_ = checks_empty_columns_ = false; }

  // Does the same, but still refuses a column that has lost all its values.
  void allow_any_numbers() { checks_numbers_ = false; }

  // Throws kBadData, and names `source` and the columns, unless the profiles fit training's. There
  // is a profile for each column.
  void check(std::span<const ColumnProfile> seen, std::string_view source) const;

 private:
  const Schema& trained_;
  std::vector<bool> is_checked_;
  bool is_piped_;
  bool checks_numbers_ = true;
  bool checks_empty_columns_ = true;
};

}  // namespace flotilla
