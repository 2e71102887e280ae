#include "flotilla/fleet/job/records/members_text.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "flotilla/pserver/membership/view.h"

namespace flotilla::job {
namespace {

struct Holdings {
  std::vector<int> primary_of;
  std::vector<int> replica_of;
  std::vector<int> copying;
  std::vector<int> slices;
};

Holdings holdings_of(const proto::View& view, const proto::Member& member) {
  Holdings held;
  for (int partition = 0; partition < view.partitions_size() && member.is_server(); ++partition) {
    const auto& chain = view.partitions(partition).chain();
    const auto own = std::ranges::find(chain, member.index(), &proto::View::Replica::server);
    if (own == chain.end()) continue;
    (own == chain.begin() ? held.primary_of
     : own->is_copying()  ? held.copying
                          : held.replica_of)
        .push_back(partition);
  }
  for (int slice = 0; slice < view.slices_size(); ++slice) {
    if (view.slices(slice).owner() == member.id()) held.slices.push_back(slice);
  }
  return held;
}

std::vector<proto::Member> sorted_members(const proto::View& view) {
  std::vector<proto::Member> members(view.members().begin(), view.members().end());
  std::ranges::stable_sort(members, {}, [](const proto::Member& member) {
    return std::pair(!member.is_server(), member.index());
  });
  return members;
}

std::string counted(int64_t count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

}  // namespace

std::vector<std::vector<std::string>> member_rows(const proto::View& view) {
  std::vector<std::vector<std::string>> rows;
  for (const proto::Member& member : sorted_members(view)) {
    const Holdings held = holdings_of(view, member);
    std::vector<std::string> parts;
    const auto add = [&](const char* what, const std::vector<int>& numbers) {
      if (numbers.empty()) return;
      parts.push_back(
          fmt::format("{}{} {}", what, numbers.size() == 1 ? "" : "s", fmt::join(numbers, ", ")));
    };
    add("primary of partition", held.primary_of);
    add("replica of partition", held.replica_of);
    add("copying partition", held.copying);
    add("slice", held.slices);
    rows.push_back({member_name(member), parts.empty() ? "nothing" : join(parts, "; ")});
  }
  return rows;
}

std::string recoveries_text(const proto::View& view) {
  return fmt::format(
      "Since its start or restart, the job has outlasted the loss of {} and {}, and "
      "has moved {}.",
      counted(view.servers_lost(), "server"), counted(view.trainers_lost(), "trainer"),
      counted(view.slices_moved(), "slice"));
}

std::vector<std::string> event_lines(const proto::View& view) {
  std::vector<std::string> lines;
  for (const proto::View::Event& event : view.events())
    lines.push_back(fmt::format("View {}: {}", event.view(), printable(event.text())));
  return lines;
}

Json view_json(const proto::View& view) {
  Json members = Json::array();
  for (const proto::Member& member : sorted_members(view)) {
    const Holdings held = holdings_of(view, member);
    Json& one = members.emplace_back(Json{{"role", member.is_server() ? "server" : "trainer"},
                                          {"index", member.index()},
                                          {"address", printable(member.address())}});
    if (member.is_server()) {
      one.update({{"primary_of", held.primary_of},
                  {"replica_of", held.replica_of},
                  {"copying", held.copying}});
    } else {
      one["slices"] = held.slices;
    }
  }
  return {{"number", view.number()},
          {"members", members},
          {"servers_lost", view.servers_lost()},
          {"trainers_lost", view.trainers_lost()},
          {"slices_moved", view.slices_moved()},
          {"events", event_lines(view)}};
}

}  // namespace flotilla::job
