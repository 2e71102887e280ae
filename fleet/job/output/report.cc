#include "flotilla/fleet/job/output/report.h"

#include "flotilla/fleet/core/fleet_state.h"
#include "flotilla/fleet/job/output/html.h"
#include "flotilla/fleet/job/output/line_chart.h"
#include "flotilla/fleet/job/output/quality_report.h"
#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/records/members_text.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/fleet/job/records/schema_text.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla::job {
namespace {

std::string speed_html(const std::vector<Json>& records) {
  ChartLine speed;
  for (const Json& record : records) {
    if (record["kind"] == "progress")
      speed.points.push_back({record["examples"], record["examples_per_second"]});
  }
  return chart_html({.title = "Examples per second",
                     .x_name = "examples",
                     .lines = {speed},
                     .starts_at_zero = true});
}

// The table lists the newest epoch first.
std::string epochs_html(const std::vector<const Json*>& epochs) {
  Cells headings = {"Epoch", "Training loss"};
  std::vector<Cells> rows;
  rows.reserve(epochs.size());
  for (const Json* epoch : epochs)
    rows.push_back(
        {(*epoch)["epoch"].dump(), fmt::format("{:.5f}", (*epoch)["loss"].get<double>())});
  for (const auto& [key, title] : {std::pair("holdout", "Holdout"), {"eval", "Evaluation"}}) {
    std::string name;
    for (size_t i = 0; i < epochs.size(); ++i) {
      if (!epochs[i]->contains(key)) continue;
      const MainMetric metric(metrics_from_json((*epochs[i])[key]));
      name = metric.name;
      rows[i].resize(headings.size());
      rows[i].push_back(fmt::format("{:.5f}", metric.value));
    }
    if (!name.empty()) headings.push_back(fmt::format("{} {}", title, name));
  }
  std::ranges::reverse(rows);
  return table_html("Epochs", headings, rows);
}

std::string trials_html(const proto::Search& search) {
  std::vector<Cells> rows;
  for (const proto::Trial& trial : search.trials()) {
    const proto::Recipe& recipe = trial.recipe();
    const auto& losses = trial.holdout_losses();
    const auto best = std::ranges::min_element(losses);
    rows.push_back(
        {std::ssize(rows) == search.best_trial() ? "Chosen" : std::to_string(rows.size() + 1),
         best == losses.end() ? "diverged" : fmt::format("{:.5f}", *best),
         best == losses.end() ? "" : std::to_string(best - losses.begin() + 1)});
    for (const double number : {recipe.weight_rate(), recipe.embedding_rate(), recipe.dense_rate(),
                                recipe.accumulator(), recipe.embedding_l2()})
      rows.back().push_back(fmt::format("{:.3g}", number));
    rows.back().emplace_back(recipe.buckets() ? "yes" : "no");
  }
  return table_html("Trials",
                    {"Trial", "Held-out loss", "Epoch", "Weights' rate", "Embeddings' rate",
                     "Dense rate", "Accumulator", "Embeddings' L2", "Buckets"},
                    rows);
}

std::string trainers_html(const std::vector<const Json*>& epochs) {
  // A job may have been resumed with another number of trainers.
  std::map<size_t, std::pair<double, double>> totals;
  for (const Json* epoch : epochs) {
    size_t rank = 0;
    for (const Json& trainer : (*epoch)["trainers"]) {
      auto& [examples, seconds] = totals[rank++];
      examples += trainer["rows"].get<double>();
      seconds += trainer["seconds"].get<double>();
    }
  }
  std::vector<Cells> rows;
  for (const auto& [rank, total] : totals) {
    const auto [examples, seconds] = total;
    rows.push_back({std::to_string(rank), with_commas(examples), fmt::format("{:.1f}", seconds),
                    with_commas(seconds > 0 ? examples / seconds : 0)});
  }
  return table_html("Trainers", {"Rank", "Examples", "Seconds", "Examples/s"}, rows);
}

std::string tables_html(const Json& epoch) {
  std::vector<Cells> rows;
  for (const auto& [name, size] : epoch["tables"].items())
    rows.push_back({name, with_commas(size)});
  return table_html("Tables", {"Table", "Rows"}, rows);
}

std::string subject_html(const ReportSubject& subject) {
  std::vector<Cells> columns;
  for (const auto& [name, text] : describe_columns(subject.schema)) columns.push_back({name, text});
  std::vector<Cells> files;
  files.reserve(subject.data.paths.size() + subject.eval_data.paths.size());
  for (const std::string& path : subject.data.paths)
    files.push_back({display_name(path), "training"});
  for (const std::string& path : subject.eval_data.paths)
    files.push_back({display_name(path), subject.is_held_out ? "held out" : "evaluation"});
  std::vector<Cells> options;
  for (const auto& [key, value] : subject.job.items()) {
    Cells items;
    for (const Json& item : value.is_object() ? Json::array({value}) : value)
      items.push_back(item.is_string() ? item.get<std::string>() : item.dump());
    if (!join(items).empty()) options.push_back({key, join(items)});
  }
  return table_html("Columns", {"Column", "Read as"}, columns, false) +
         table_html("Job", {"Setting", "Value"}, options, false) +
         table_html("Files", {"Path", "Use"}, files, false);
}

std::string members_html(const ReportSubject& subject) {
  if (!subject.view) return "";
  const proto::View view = subject.view();
  std::vector<Cells> events;
  for (const std::string& event : event_lines(view)) events.push_back({event});
  return fmt::format("<p>{}</p>\n", escaped(recoveries_text(view))) +
         table_html("Members", {"Member", "Holds"}, member_rows(view), false) +
         table_html("The latest changes", {"Change"}, events, false);
}

}  // namespace

std::function<proto::View()> view_source(Fleet& fleet) {
  const std::shared_ptr<TrainerMember> member = FleetState::of(fleet).member;
  if (!member) return {};
  return [member] { return *member->view(); };
}

std::string with_unfinished_notice(std::string page, bool is_shown) {
  constexpr std::string_view kNotice =
      R"(<p role="alert" style="border: 2px solid #d33; padding: 1rem"><strong>The last run in )"
      "this folder has not finished.</strong> It is still going on, or it has failed or was "
      "stopped. "
      "This page does not show its result.</p>\n";
  if (const size_t notice = page.find(kNotice); notice != std::string::npos)
    page.erase(notice, kNotice.size());
  const size_t heading = page.find("<h1>Training report");
  if (is_shown && heading != std::string::npos) page.insert(heading, kNotice);
  return page;
}

std::string report_html(const ReportSubject& subject, const std::vector<Json>& records,
                        const proto::EpochRecord* kept) {
  std::vector<const Json*> epochs;
  for (const Json& record : records) {
    if (record["kind"] == "epoch") epochs.push_back(&record);
  }
  const Json last = records.empty() ? Json{{"examples", 0}, {"seconds", 0}} : records.back();
  std::string effort = fmt::format("It trained on {} examples in {:.1f} s, and finished {} {}.",
                                   with_commas(last["examples"]), last["seconds"].get<double>(),
                                   epochs.empty() ? "0" : (*epochs.back())["epoch"].dump(),
                                   epochs.size() == 1 ? "epoch" : "epochs");
  if (kept != nullptr) effort += fmt::format(" The model is that of epoch {}.", kept->epoch());
  std::string training = speed_html(records);
  if (!epochs.empty())
    training += epochs_html(epochs) + trainers_html(epochs) + tables_html(*epochs.back());
  return fmt::format("{}<h1>Training report: {}</h1>\n{}<p>{}</p>\n{}{}{}{}</html>\n", page_head(),
                     escaped(subject.job["model"]), quality_html(subject, records, kept), effort,
                     folded_html("The search for settings", trials_html(subject.search)),
                     folded_html("Epochs, speed and tables", grid_html(training)),
                     folded_html("Members and recoveries", members_html(subject)),
                     folded_html("Columns, settings and files", grid_html(subject_html(subject))));
}

}  // namespace flotilla::job
