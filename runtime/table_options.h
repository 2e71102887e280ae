// How a hash table manages its size. A sighting is one occurrence of an id in a trained batch.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace flotilla {

// Which ids get a row, and how many rows are kept. An id that has no row reads as zeros, unless the
// table admits every id at its first sighting: then it reads as its initial value.
struct TableLimits {
  // An id can get a row from the step that brings its sightings to this many.
  int64_t min_count = 1;
  // From then on, each sighting admits the id with this chance.
  double probability = 1;
  // Beyond this many rows, those that were trained longest ago are evicted. 0 means no cap.
  int64_t max_rows = 0;
};

// The worth of a row of a table that counts shows and clicks.
struct RowScore {
  double of(double shows, double clicks) const {
    return nonclk_coeff * (shows - clicks) + click_coeff * clicks;
  }

  double nonclk_coeff = 0.1;
  double click_coeff = 1;
};

// Which rows a shrink drops. Shrinks divide training into periods, such as days.
struct ShrinkOptions {
  // Drops the rows that were not trained in the last this many periods, counting the current one.
  std::optional<int64_t> unseen_periods = {};
  // Drops the rows that have had fewer sightings than this in all.
  int64_t min_count = 0;
  // Whether this shrink ends the current period and begins the next.
  bool ends_period = true;

  // In a table that counts shows and clicks, a shrink first multiplies both by this.
  double show_click_decay = 1;

  // It then drops that table's rows whose score is below this.
  double min_score = 0;
  RowScore score = {};
};

// Which of a table's rows a save keeps. The scores apply only to a table that counts shows.
struct RowFilter {
  // Leaves out the rows that were not trained in the last this many periods.
  std::optional<int64_t> unseen_periods = {};
  double min_score = 0;
  // Leaves out the rows that have gained less score than this since Fleet::mark_saved last marked
  // them. Above 0 it makes the save a delta, which is loaded on top of earlier saves.
  double min_new_score = 0;
  RowScore score = {};
};

// A filter for each of some tables, by their names. Other tables are saved whole.
using RowFilters = std::map<std::string, RowFilter>;

}  // namespace flotilla
