#include "flotilla/fleet/job/output/quality_report.h"

#include <algorithm>

#include "flotilla/fleet/job/output/html.h"
#include "flotilla/fleet/job/output/line_chart.h"
#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/records/records.h"

namespace flotilla::job {
namespace {

// Returns the line of the kept epoch, or else of the last one, or else an empty object.
Json epoch_line(const std::vector<Json>& records, const proto::EpochRecord* kept) {
  Json line = Json::object();
  for (const Json& record : records) {
    if (record["kind"] == "epoch" && (kept == nullptr || record["epoch"] == kept->epoch()))
      line = record;
  }
  return line;
}

std::string verdict_html(const Metrics& metrics, const char* rows) {
  const MainMetric main(metrics);
  std::string text =
      fmt::format("On {} {}, its {} is {:.4f}.", with_commas(static_cast<double>(metrics.rows)),
                  rows, main.name, main.value);
  std::string headline = "The model's quality";
  if (main.constant && *main.constant != 0) {
    const double gain = 100 * (1 - main.value / *main.constant);
    headline = gain >= 0.05 ? fmt::format("The model beats a constant by {:.1f}%", gain)
                            : "The model does no better than a constant";
    text += fmt::format(" The best constant prediction has {:.4f}.", *main.constant);
  }
  return fmt::format("<p class=\"verdict\">{}</p><p>{}</p>\n", headline, text);
}

std::string tiles_html(const Metrics& metrics) {
  std::string html;
  const auto add = [&](const char* name, const std::optional<double>& value, const char* hint) {
    if (value)
      html += fmt::format("<div><b>{:.4f}</b>{}<small>{}</small></div>", *value, name, hint);
  };
  add("Normalised entropy", metrics.normalized_entropy, "A constant has 1; less is better");
  add("Predicted over observed", metrics.predicted_over_observed, "1 is right on average");
  add("AUC", metrics.auc, "Chance has 0.5");
  add("Grouped AUC", metrics.grouped_auc, "Within each group");
  add("PR-AUC", metrics.pr_auc, "Chance has the positive rate");
  add("Accuracy", metrics.accuracy, "The share that is right");
  add("RMSE", metrics.rmse, "In the label's units");
  add("MAE", metrics.mae, "In the label's units");
  return fmt::format("<div class=\"tiles\">{}</div>\n", html);
}

std::string labels_html(const Metrics& metrics) {
  std::vector<Cells> rows;
  for (const Metrics& label : metrics.labels) {
    const MainMetric main(label);
    rows.push_back({label.name, fmt::format("{:.4f}", main.value),
                    fmt::format("{:.4f}", main.constant.value_or(NAN)),
                    label.auc ? fmt::format("{:.4f}", *label.auc) : ""});
  }
  return table_html("Each label", {"Label", "Loss", "A constant's", "AUC"}, rows);
}

Chart loss_chart(const proto::Search& search, const std::vector<Json>& records) {
  ChartLine training{"Training"};
  ChartLine held_out{"Held out"};
  if (!search.trials().empty()) {
    const proto::Trial& trial = search.trials(search.best_trial());
    for (const double loss : trial.training_losses())
      training.points.push_back({static_cast<double>(training.points.size() + 1), loss});
    for (const double loss : trial.holdout_losses())
      held_out.points.push_back({static_cast<double>(held_out.points.size() + 1), loss});
    return {"Training and held-out loss",
            "epoch",
            {training, held_out},
            fmt::format("From cross-validation. The model then trained on every row, to epoch {}.",
                        search.epochs())};
  }
  for (const Json& record : records) {
    if (record["kind"] == "progress")
      training.points.push_back({record["examples"], record["loss"]});
    if (const std::optional<double> loss = number_at<double>(record, "holdout_loss"))
      held_out.points.push_back({record["examples"], *loss});
  }
  if (held_out.points.empty()) return {"Training loss", "examples", {training}};
  return {"Training and held-out loss",
          "examples",
          {training, held_out},
          "Where the held-out loss rises while the other falls, the model is learning by heart."};
}

// metrics.jsonl may have been edited.
ChartLine line_of(const Json& curves, const char* key) {
  ChartLine line;
  if (!curves.contains(key)) return line;
  for (const Json& point : curves[key]) {
    if (point.is_array() && point.size() == 2 && point[0].is_number() && point[1].is_number())
      line.points.push_back({point[0], point[1]});
  }
  return line;
}

std::string curves_html(const Json& curves) {
  return chart_html({.title = "Calibration",
                     .x_name = "predicted rate",
                     .lines = {line_of(curves, "calibration")},
                     .note =
                         "The observed rate in each tenth of the rows. Honest predictions lie on "
                         "the diagonal.",
                     .has_diagonal = true}) +
         chart_html(
             {.title = "ROC",
              .x_name = "share of the negatives",
              .lines = {line_of(curves, "roc")},
              .note = "The share of the positives that score higher. Chance is the diagonal.",
              .has_diagonal = true});
}

std::string contributions_html(const proto::Search& search, const Json& epoch) {
  constexpr size_t kMostBars = 15;
  std::vector<proto::Contribution> all(search.contributions().begin(),
                                       search.contributions().end());
  for (const Json& item : epoch.value("contributions", Json::array())) {
    if (proto::Contribution read; read_message(item, read)) all.push_back(read);
  }
  if (all.empty()) return "";
  const double largest = std::max(all.front().loss_increase(), 1e-9);
  std::string rows;
  for (const proto::Contribution& one : std::span(all).first(std::min(all.size(), kMostBars))) {
    rows += fmt::format(
        R"(<tr><td>{}</td><td><div style="width: {:.1f}%"></div></td><td>{:+.4f}</td></tr>)",
        escaped(one.column()), std::clamp(100 * one.loss_increase() / largest, 0.0, 100.0),
        one.loss_increase());
  }
  return fmt::format(
      R"(<figure><figcaption>What each column contributes</figcaption><table class="bars">{}</table>)"
      "<small>How much the held-out loss rises if the column is shuffled.{}</small></figure>\n",
      rows,
      all.size() > kMostBars ? fmt::format(" {} more add less.", all.size() - kMostBars) : "");
}

}  // namespace

std::string quality_html(const ReportSubject& subject, const std::vector<Json>& records,
                         const proto::EpochRecord* kept) {
  const Json line = epoch_line(records, kept);
  const proto::EpochRecord epoch = kept != nullptr ? *kept : epoch_from_json(line);
  std::string html;
  std::optional<Metrics> metrics = metrics_of(epoch);
  const char* rows = subject.is_held_out ? "held-out test rows" : "rows that it has trained on";
  if (!metrics && epoch.has_holdout()) {
    metrics = metrics_from(epoch.holdout());
    rows = "held-out rows of the training data";
  }
  if (metrics) {
    html = verdict_html(*metrics, rows) + tiles_html(*metrics);
  } else if (kept != nullptr) {
    html =
        "<p>No rows were held out, so the model's quality is unknown. Pass --eval-data to measure "
        "it.</p>\n";
  }
  if (epoch.is_constant())
    html += "<p>Training found no signal, so the model predicts the base rate for every row.</p>\n";
  const Json curves = line.value("curves", Json::parse(subject.search.curves(), nullptr, false));
  return html + grid_html(chart_html(loss_chart(subject.search, records)) + curves_html(curves) +
                          contributions_html(subject.search, line) +
                          labels_html(metrics.value_or(Metrics())));
}

}  // namespace flotilla::job
