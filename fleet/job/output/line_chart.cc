#include "flotilla/fleet/job/output/line_chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace flotilla::job {
namespace {

constexpr double kLeft = 56;
constexpr double kRight = 404;
constexpr double kTop = 10;
constexpr double kBottom = 200;
constexpr size_t kMostPoints = 500;
constexpr size_t kMostDots = 40;

// A range with round ends, and round steps between them.
class Axis {
 public:
  Axis(double low, double high, double least_step) {
    if (!(high - low > 1e-9 * std::abs(high))) high = low + std::max(std::abs(low) / 100, 1e-3);
    const double rough = std::max((high - low) / 5, least_step);
    step_ = std::pow(10, std::floor(std::log10(rough)));
    step_ *= rough <= step_ ? 1 : (rough <= 2 * step_ ? 2 : (rough <= 5 * step_ ? 5 : 10));
    first_ = std::floor(low / step_);
    steps_ = static_cast<int>(std::ceil(high / step_) - first_);
  }

  int steps() const { return steps_; }
  double tick(int number) const { return (first_ + number) * step_; }
  double share(double value) const { return (value / step_ - first_) / steps_; }

 private:
  double step_ = 1;
  double first_ = 0;
  int steps_ = 1;
};

std::string short_number(double value) {
  for (const auto& [unit, letter] : {std::pair(1e9, 'G'), {1e6, 'M'}, {1e3, 'k'}}) {
    if (std::abs(value) >= unit) return fmt::format("{:.4g}{}", value / unit, letter);
  }
  return fmt::format("{:.5g}", value);
}

// Replaces equal runs of points by their means, so that at most kMostPoints are left.
std::vector<ChartPoint> thinned(const std::vector<ChartPoint>& points) {
  const size_t run = (points.size() + kMostPoints - 1) / kMostPoints;
  std::vector<ChartPoint> means;
  for (size_t first = 0; first < points.size(); first += run) {
    const size_t end = std::min(first + run, points.size());
    ChartPoint& mean = means.emplace_back(ChartPoint{points[end - 1].x, 0});
    for (size_t i = first; i < end; ++i) mean.y += points[i].y / static_cast<double>(end - first);
  }
  return means;
}

// Maps values to places in the picture.
struct Frame {
  double x_of(double x) const { return kLeft + across.share(x) * (kRight - kLeft); }
  double y_of(double y) const { return kBottom - up.share(y) * (kBottom - kTop); }

  Axis across;
  Axis up;
};

Frame frame_for(const Chart& chart, const std::vector<ChartPoint>& points) {
  const auto [lowest, highest] = std::ranges::minmax(points, {}, &ChartPoint::y);
  const double right = std::ranges::max(points, {}, &ChartPoint::x).x;
  if (!chart.has_diagonal)
    return {Axis(0, right, 1), Axis(chart.starts_at_zero ? 0 : lowest.y, highest.y, 0)};
  const Axis both(0, std::max(right, highest.y), 0);
  return {both, both};
}

std::string axes_svg(const Frame& frame, bool has_diagonal) {
  std::string marks;
  for (int i = 0; i <= frame.up.steps(); ++i) {
    marks += fmt::format(
        R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/><text x="{0}" y="{2:.1f}" dx="-6" dy="4" text-anchor="end">{3}</text>)",
        kLeft, kRight, frame.y_of(frame.up.tick(i)), short_number(frame.up.tick(i)));
  }
  for (int i = 0; i <= frame.across.steps(); ++i) {
    marks += fmt::format(R"(<text x="{:.1f}" y="218" text-anchor="middle">{}</text>)",
                         frame.x_of(frame.across.tick(i)), short_number(frame.across.tick(i)));
  }
  if (has_diagonal) {
    marks += fmt::format(R"(<line class="diagonal" x1="{}" y1="{}" x2="{}" y2="{}"/>)", kLeft,
                         kBottom, kRight, kTop);
  }
  return marks;
}

std::string line_svg(const Frame& frame, const std::vector<ChartPoint>& points) {
  std::string corners;
  std::string dots;
  for (const ChartPoint& point : points) {
    corners += fmt::format("{:.1f},{:.1f} ", frame.x_of(point.x), frame.y_of(point.y));
    if (points.size() > kMostDots) continue;
    dots += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{:.5g}</title></circle>)",
                        frame.x_of(point.x), frame.y_of(point.y), point.y);
  }
  return fmt::format(R"(<polyline points="{}"/>{})", corners, dots);
}

}  // namespace

std::string chart_html(const Chart& chart) {
  std::vector<ChartPoint> all;
  for (const ChartLine& line : chart.lines)
    std::ranges::copy(thinned(line.points), std::back_inserter(all));
  if (all.empty()) return "";
  const Frame frame = frame_for(chart, all);
  std::string marks = axes_svg(frame, chart.has_diagonal);
  for (size_t i = 0; i < chart.lines.size(); ++i) {
    marks += i == 0 ? "<g>" : R"(<g class="second">)";
    marks += line_svg(frame, thinned(chart.lines[i].points));
    if (chart.lines.size() > 1) {
      marks +=
          fmt::format(R"(<circle cx="{0}" cy="232" r="4"/><text x="{0}" dx="8" y="236">{1}</text>)",
                      i == 0 ? kLeft : kRight - 60, chart.lines[i].name);
    }
    marks += "</g>";
  }
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 420 240" role="img" aria-label="{0}">{1}<text x="230" y="236" text-anchor="middle">{2}</text></svg><small>{3}</small></figure>)"
      "\n",
      chart.title, marks, chart.x_name, chart.note);
}

}  // namespace flotilla::job
