#pragma once

#include <string>
#include <vector>

namespace flotilla::job {

struct ChartPoint {
  double x;
  double y;
};

struct ChartLine {
  std::string name;
  std::vector<ChartPoint> points = {};  // From left to right.
};

// No text is escaped, so none may be a user's.
struct Chart {
  std::string title;
  std::string x_name;
  std::vector<ChartLine> lines = {};  // There may be two, which then get a legend.
  std::string note = {};              // It says how to read the chart.
  bool starts_at_zero = false;
  bool has_diagonal = false;  // Both axes are then shares, with the same range.
};

// Returns an HTML figure with inline SVG, or nothing if there are no points.
std::string chart_html(const Chart& chart);

}  // namespace flotilla::job
