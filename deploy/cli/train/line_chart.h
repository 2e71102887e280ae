#pragma once

#include <string>
#include <vector>

namespace flotilla {

struct ChartPoint {
  double x;
  double y;
};

struct Chart {
  std::string title;  // These two go in as markup, so they must be ours.
  std::string x_name;
  std::vector<ChartPoint> points = {};  // From left to right.
  bool starts_at_zero = false;
};

// An HTML figure with inline SVG, or nothing if there are no points.
std::string chart_html(const Chart& chart);

}  // namespace flotilla
