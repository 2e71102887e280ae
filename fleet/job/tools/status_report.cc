#include "flotilla/fleet/job/tools/status_report.h"

#include <algorithm>
#include <array>

#include "flotilla/fleet/job/records/members_text.h"
#include "flotilla/runtime/base/fail.h"

namespace flotilla::job {
namespace {

using StatusRow = std::vector<std::string>;

const char* state_name(proto::TrainerStatus::State state) {
  constexpr std::array kStateNames = {"absent", "working", "waiting", "awaited", "stopped"};
  return proto::TrainerStatus::State_IsValid(state) ? kStateNames.at(state) : "unknown";
}

// In every sync step some trainer is the last, for a moment.
const char* state_in_words(const proto::TrainerStatus& trainer) {
  if (trainer.state() != trainer.AWAITED) return state_name(trainer.state());
  const bool has_just_stepped =
      trainer.has_seconds_since_step() && trainer.seconds_since_step() < 1;
  return has_just_stepped ? "working" : "holding up the others";
}

std::string aligned(const std::vector<StatusRow>& lines) {
  std::vector<size_t> widths(lines.front().size());
  for (const StatusRow& line : lines) {
    for (size_t i = 0; i < line.size(); ++i) widths[i] = std::max(widths[i], line[i].size());
  }
  std::string text;
  for (const StatusRow& line : lines) {
    for (size_t i = 0; i + 1 < line.size(); ++i)
      text += fmt::format("{:<{}}  ", line[i], widths[i]);
    text += line.back() + "\n";
  }
  return text;
}

std::string ago(bool is_known, double seconds) {
  return is_known ? fmt::format("{:.1f} s ago", seconds) : "never";
}

StatusRow server_line(const std::string& endpoint, const proto::ServerStatus& status) {
  double rows = 0;
  for (const auto& table : status.tables()) rows += table.rows();
  return {std::to_string(status.index()),
          endpoint,
          with_commas(status.updates()),
          with_commas(rows),
          with_commas(status.resident_bytes() >> 20) + " MiB",
          !status.has_checkpoint_age_seconds() ? "-"
          : status.checkpoints_saved() == 0    ? "none yet"
                                               : ago(true, status.checkpoint_age_seconds())};
}

// A trainer that one server awaits may itself be waiting on another.
proto::TrainerStatus::State most_telling(proto::TrainerStatus::State one,
                                         proto::TrainerStatus::State other) {
  using Status = proto::TrainerStatus;
  for (const auto state : {Status::ABSENT, Status::STOPPED, Status::WAITING, Status::AWAITED}) {
    if (one == state || other == state) return state;
  }
  return one;
}

// Returns the first server's view of each trainer, but with the longest silence, the longest wait
// and the most telling state that any server reports.
std::vector<proto::TrainerStatus> trainers_in(
    const std::vector<const proto::ServerStatus*>& servers) {
  std::vector<proto::TrainerStatus> trainers(servers.front()->trainers().begin(),
                                             servers.front()->trainers().end());
  for (const proto::ServerStatus* server : servers) {
    for (int rank = 0; rank < std::min<int>(server->trainers_size(), trainers.size()); ++rank) {
      const proto::TrainerStatus& seen = server->trainers(rank);
      proto::TrainerStatus& trainer = trainers[rank];
      if (seen.seconds_since_heard() > trainer.seconds_since_heard())
        trainer.set_seconds_since_heard(seen.seconds_since_heard());
      trainer.set_seconds_waited(std::max(trainer.seconds_waited(), seen.seconds_waited()));
      trainer.set_state(most_telling(trainer.state(), seen.state()));
    }
  }
  return trainers;
}

// Returns null unless the job keeps views.
const proto::View* newest_view(const std::vector<ServerReport>& reports) {
  const proto::View* newest = nullptr;
  for (const ServerReport& report : reports) {
    if (!report.status || !report.status->has_view()) continue;
    if (newest == nullptr || report.status->view().number() > newest->number())
      newest = &report.status->view();
  }
  return newest;
}

std::string members_table(const proto::View& view) {
  constexpr size_t kEventsShown = 10;
  std::vector<StatusRow> rows = member_rows(view);
  rows.insert(rows.begin(), {"MEMBER", "HOLDS"});
  std::string text = "\n" + aligned(rows) + "\n" + recoveries_text(view) + "\n";
  const std::vector<std::string> events = event_lines(view);
  for (const std::string& event : std::span(events).last(std::min(events.size(), kEventsShown)))
    text += event + "\n";
  return text;
}

Json known_or_null(bool is_known, double value) { return is_known ? Json(value) : Json(); }

Json trainer_json(int rank, const proto::TrainerStatus& trainer) {
  return {{"rank", rank},
          {"address", printable(trainer.address())},
          {"state", state_name(trainer.state())},
          {"step", trainer.step()},
          {"examples", trainer.examples()},
          {"seconds_since_heard",
           known_or_null(trainer.has_seconds_since_heard(), trainer.seconds_since_heard())},
          {"seconds_since_step",
           known_or_null(trainer.has_seconds_since_step(), trainer.seconds_since_step())},
          {"seconds_waited", trainer.seconds_waited()},
          {"mean_staleness",
           known_or_null(trainer.pushes() != 0,
                         trainer.staleness() / std::max<double>(1, trainer.pushes()))},
          {"bytes_received", trainer.bytes_received()},
          {"bytes_sent", trainer.bytes_sent()}};
}

}  // namespace

std::string status_tables(const std::vector<ServerReport>& reports) {
  std::vector<const proto::ServerStatus*> answers;
  std::vector<StatusRow> servers = {
      {"SERVER", "ENDPOINT", "UPDATES", "ROWS", "MEMORY", "CHECKPOINT"}};
  for (const ServerReport& report : reports) {
    // A server that has just joined knows nothing of the trainers yet.
    if (report.status && report.status->trainers_size() != 0) answers.push_back(&*report.status);
    servers.push_back(report.status ? server_line(report.endpoint, *report.status)
                                    : StatusRow{"?", report.endpoint, "no answer"});
  }
  if (std::ranges::none_of(reports, [](const auto& report) { return report.status.has_value(); }))
    return "";
  const proto::View* view = newest_view(reports);
  const std::string members = view != nullptr ? members_table(*view) : "";
  if (answers.empty()) return aligned(servers) + members;

  const std::vector<proto::TrainerStatus> all = trainers_in(answers);
  double furthest = 0;
  for (const proto::TrainerStatus& trainer : all)
    furthest = std::max<double>(furthest, trainer.step());
  std::vector<StatusRow> trainers = {{view != nullptr ? "SLICE" : "TRAINER", "ADDRESS", "STEP",
                                      "BEHIND", "LAST STEP", "LAST HEARD", "WAITED", "STATE"}};
  for (const proto::TrainerStatus& trainer : all) {
    trainers.push_back({std::to_string(trainers.size() - 1),
                        trainer.address().empty() ? "-" : printable(trainer.address()),
                        with_commas(trainer.step()), with_commas(furthest - trainer.step()),
                        ago(trainer.has_seconds_since_step(), trainer.seconds_since_step()),
                        ago(trainer.has_seconds_since_heard(), trainer.seconds_since_heard()),
                        fmt::format("{:.0f}%", std::min(100.0, 100 * trainer.seconds_waited() /
                                                                   answers.front()->seconds_up())),
                        state_in_words(trainer)});
  }
  return aligned(servers) + "\n" + aligned(trainers) + members;
}

Json status_json(const std::vector<ServerReport>& reports) {
  Json servers = Json::array();
  for (const ServerReport& report : reports) {
    Json& server = servers.emplace_back(Json{{"endpoint", report.endpoint}});
    if (report.error) server["error"] = report.error->what();
    if (!report.status) continue;
    const proto::ServerStatus& status = *report.status;
    server.update({{"index", status.index()},
                   {"seconds_up", status.seconds_up()},
                   {"updates", status.updates()},
                   {"resident_bytes", status.resident_bytes()},
                   {"checkpoint_age_seconds", known_or_null(status.has_checkpoint_age_seconds(),
                                                            status.checkpoint_age_seconds())},
                   {"table_rows", Json::object()},
                   {"trainers", Json::array()}});
    for (const auto& table : status.tables())
      server["table_rows"][printable(table.name())] = table.rows();
    for (int rank = 0; rank < status.trainers_size(); ++rank)
      server["trainers"].push_back(trainer_json(rank, status.trainers(rank)));
  }
  Json status = {{"servers", servers}};
  if (const proto::View* view = newest_view(reports)) status["view"] = view_json(*view);
  return status;
}

}  // namespace flotilla::job
