#pragma once

#include <map>
#include <set>

#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {

// A LabelReader counts at most this many different spellings.
inline constexpr size_t kMostLabelSpellings = 1000;

// Returns the form in which labels are compared. Labels have the same key if they differ only in
// letter case, or if they spell the same number.
std::string label_key(std::string_view text);

// Converts the text of labels to the numbers that a model is fed, and counts their spellings. It
// keeps a copy of the rules. Only one thread may use it.
class LabelReader {
 public:
  explicit LabelReader(const Schema::Label& rules);

  // Returns 0 or 1, a standardised number, or the position of a class, according to the loss.
  // Throws if the text is not a valid label.
  double read(std::string_view text);

  // Returns how often each spelling was read. The result is empty for the squared loss.
  std::map<std::string, int64_t> counts() const;

 private:
  struct Spelling {
    double value;
    int64_t count;
  };

  double class_of(std::string_view text) const;

  Schema::Label rules_;
  std::set<std::string> positive_;
  std::map<std::string, int> known_;  // The position of each of the rules' values, by its key.
  std::map<std::string, Spelling, std::less<>> spellings_;
};

}  // namespace flotilla
