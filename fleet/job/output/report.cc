#include "flotilla/fleet/job/output/report.h"

#include <absl/strings/str_replace.h>

#include "flotilla/fleet/job/output/line_chart.h"
#include "flotilla/fleet/job/records/evaluation.h"
#include "flotilla/fleet/job/records/records.h"
#include "flotilla/fleet/job/records/schema_text.h"
#include "flotilla/runtime/base/fail.h"

#include "flotilla/fleet/job/records/held_out.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla::job {
namespace {

using Cells = std::vector<std::string>;

constexpr size_t kMostRows = 200;
constexpr const char* kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Flotilla training report</title>
<style>
:root { color-scheme: light dark; --faint: #8884; --line: #2a78d6; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 75rem; margin: 2rem auto; padding: 0 1rem; }
h2, figcaption { font-size: 1.05rem; font-weight: 600; margin: 1.5rem 0 .5rem; }
.grid { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(20rem, 100%), 1fr)); gap: 0 2rem; }
figure { margin: 0; max-width: 36rem; }
svg text { fill: currentColor; opacity: .75; font-size: 12px; }
svg line { stroke: var(--faint); }
svg polyline { fill: none; stroke: var(--line); stroke-width: 2; stroke-linejoin: round; }
svg circle { fill: var(--line); }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .2rem 1rem .2rem 0; border-bottom: 1px solid var(--faint); }
:is(th, td):last-child { padding-right: 0; }
td { overflow-wrap: anywhere; }
table:not(.numbers) td { min-width: 5rem; }
table:not(.numbers) td:first-child { min-width: 9.5rem; }
.numbers :is(th, td):not(:first-child) { text-align: right; }
</style>
)";

// All text goes through this on its way into the page.
std::string escaped(const std::string& text) {
  return absl::StrReplaceAll(printable(text),
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string table_html(const char* title, const Cells& headings, const std::vector<Cells>& rows,
                       bool has_numbers = true) {
  if (rows.empty()) return "";
  std::string html = fmt::format("<section><h2>{}</h2><table{}>\n<tr>", title,
                                 has_numbers ? R"( class="numbers")" : "");
  for (const std::string& heading : headings) html += fmt::format("<th>{}</th>", escaped(heading));
  for (const Cells& row : std::span(rows).first(std::min(rows.size(), kMostRows))) {
    html += "</tr>\n<tr>";
    for (const std::string& cell : row) html += fmt::format("<td>{}</td>", escaped(cell));
  }
  return html + fmt::format("</tr></table>{}</section>\n",
                            rows.size() > kMostRows
                                ? fmt::format("<p>And {} more.</p>", rows.size() - kMostRows)
                                : "");
}

MainMetric main_metric_in(const Json& epoch) {
  return MainMetric(metrics_from_json(epoch["eval"]));
}

std::string charts_html(const std::vector<Json>& records, bool is_held_out) {
  Chart loss{"Training loss", "examples"};
  Chart quality{"", "epoch"};
  Chart speed{"Examples per second", "examples", {}, true};
  for (const Json& record : records) {
    if (record["kind"] == "progress") {
      loss.points.push_back({record["examples"], record["loss"]});
      speed.points.push_back({record["examples"], record["examples_per_second"]});
    } else if (record.contains("eval")) {
      const MainMetric metric = main_metric_in(record);
      quality.title = (is_held_out ? "Held-out " : "Training-set ") + metric.name;
      quality.points.push_back({record["epoch"], metric.value});
    }
  }
  return chart_html(loss) + chart_html(quality) + chart_html(speed);
}

// The table lists the newest epoch first.
std::string epochs_html(const std::vector<const Json*>& epochs) {
  Cells headings = {"Epoch", "Training loss"};
  const auto scored =
      std::ranges::find_if(epochs, [](const Json* one) { return one->contains("eval"); });
  if (scored != epochs.end()) headings.push_back(main_metric_in(**scored).name);
  std::vector<Cells> rows;
  for (const Json* epoch : epochs) {
    rows.push_back(
        {(*epoch)["epoch"].dump(), fmt::format("{:.5f}", (*epoch)["loss"].get<double>())});
    if (epoch->contains("eval"))
      rows.back().push_back(fmt::format("{:.5f}", main_metric_in(*epoch).value));
  }
  std::ranges::reverse(rows);
  return table_html("Epochs", headings, rows);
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
    for (const Json& item : value)
      items.push_back(item.is_string() ? item.get<std::string>() : item.dump());
    if (!join(items).empty()) options.push_back({key, join(items)});
  }
  return table_html("Columns", {"Column", "Read as"}, columns, false) +
         table_html("Job", {"Setting", "Value"}, options, false) +
         table_html("Files", {"Path", "Use"}, files, false);
}

}  // namespace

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

std::string report_html(const ReportSubject& subject, const std::vector<Json>& records) {
  std::vector<const Json*> epochs;
  for (const Json& record : records) {
    if (record["kind"] == "epoch") epochs.push_back(&record);
  }
  const Json last = records.empty() ? Json{{"examples", 0}, {"seconds", 0}} : records.back();
  std::string lead = fmt::format("{} examples in {:.1f} s of training, with {} of {} epochs done.",
                                 with_commas(last["examples"]), last["seconds"].get<double>(),
                                 epochs.empty() ? "0" : (*epochs.back())["epoch"].dump(),
                                 subject.job["epochs"].dump());
  if (!epochs.empty() && epochs.back()->contains("eval"))
    lead += fmt::format(" The last has {} {}.", evaluation_word(subject.is_held_out),
                        main_metric_in(*epochs.back()).text());
  return fmt::format(
      R"({0}<h1>Training report: {1}</h1><p>{2}</p>{3}{4}</div>{3}{5}</div>{3}{6}</div></html>)"
      "\n",
      kHead, escaped(subject.job["model"]), escaped(lead), "\n<div class=\"grid\">\n",
      charts_html(records, subject.is_held_out),
      epochs.empty() ? ""
                     : epochs_html(epochs) + trainers_html(epochs) + tables_html(*epochs.back()),
      subject_html(subject));
}

}  // namespace flotilla::job
