#pragma once

#include <map>
#include <set>

#include "flotilla/trainer/data/schema/schema.h"

namespace flotilla {

inline constexpr size_t kMostLabelSpellings = 1000;

// Labels that differ only in letter case, or that spell one number, have one key.
std::string label_key(std::string_view text);

// Turns labels into what a model is fed.
class LabelReader {
 public:
  explicit LabelReader(const Schema::Label& rules);

  // Throws the cause if the text is not a label.
  double read(std::string_view text);

  // How often each spelling, up to the limit, was read, for a loss with classes.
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
