#pragma once

#include <string>
#include <vector>

namespace flotilla::job {

struct ChartPoint {
  double x;
  double y;
};

struct Chart {
  std::string title;  // The title and `x_name` are not escaped, so no user's text may be in them.
  std::string x_name;
  std::vector<ChartPoint> points = {};  // From left to right.
  bool starts_at_zero = false;
};

// Returns an HTML figure with inline SVG, or nothing if there are no points.
std::string chart_html(const Chart& chart);

}  // namespace flotilla::job
