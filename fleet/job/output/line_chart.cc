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

}  // namespace

std::string chart_html(const Chart& chart) {
  const std::vector<ChartPoint> points = thinned(chart.points);
  if (points.empty()) return "";
  const auto [lowest, highest] = std::ranges::minmax(points, {}, &ChartPoint::y);
  const Axis across(0, points.back().x, 1);
  const Axis up(chart.starts_at_zero ? 0 : lowest.y, highest.y, 0);
  const auto x_of = [&](double x) { return kLeft + across.share(x) * (kRight - kLeft); };
  const auto y_of = [&](double y) { return kBottom - up.share(y) * (kBottom - kTop); };

  std::string marks;
  for (int i = 0; i <= up.steps(); ++i) {
    marks += fmt::format(
        R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/><text x="{0}" y="{2:.1f}" dx="-6" dy="4" text-anchor="end">{3}</text>)",
        kLeft, kRight, y_of(up.tick(i)), short_number(up.tick(i)));
  }
  for (int i = 0; i <= across.steps(); ++i) {
    marks += fmt::format(R"(<text x="{:.1f}" y="218" text-anchor="middle">{}</text>)",
                         x_of(across.tick(i)), short_number(across.tick(i)));
  }
  std::string line;
  for (const ChartPoint& point : points) {
    line += fmt::format("{:.1f},{:.1f} ", x_of(point.x), y_of(point.y));
    if (points.size() > kMostDots) continue;
    marks += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3"><title>{:.5g}</title></circle>)",
                         x_of(point.x), y_of(point.y), point.y);
  }
  return fmt::format(
      R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 420 240" role="img" aria-label="{0}">{1}<polyline points="{2}"/><text x="230" y="236" text-anchor="middle">{3}</text></svg></figure>)"
      "\n",
      chart.title, marks, line, chart.x_name);
}

}  // namespace flotilla::job
