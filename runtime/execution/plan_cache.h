#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"

namespace flotilla {

// Remembers what was prepared for the last few combinations of program, feed names, fetches and
// scope.
template <typename Plan>
class PlanCache {
 public:
  // make(feed names, fetch names) gives a std::unique_ptr<Plan>, if there is none or it is stale.
  template <typename Make>
  Plan& find(const Program& program, const Feed& feed, const std::vector<Variable>& fetch_list,
             const Scope& scope, Make make) {
    std::erase_if(entries_, [](const Entry& entry) {
      return entry.revision != ProgramAccess::revision(entry.program) ||
             entry.generation != ScopeAccess::generation(entry.scope);
    });
    const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
      return entry.program == program && entry.scope == scope &&
             std::ranges::equal(entry.feeds, feed, {}, {}, &Feed::value_type::first) &&
             std::ranges::equal(entry.fetches, fetch_list, {}, {}, &Variable::name);
    });
    if (found != entries_.end()) {
      std::rotate(entries_.begin(), found, found + 1);
      return *entries_.front().plan;
    }
    Names feeds;
    for (const auto& [name, tensor] : feed) feeds.push_back(name);
    const Names fetches = names_of(fetch_list);
    std::unique_ptr<Plan> plan = make(feeds, fetches);
    if (entries_.size() == kMostPlans) entries_.pop_back();
    entries_.insert(entries_.begin(),
                    {program, scope, feeds, fetches, ProgramAccess::revision(program),
                     ScopeAccess::generation(scope), std::move(plan)});
    return *entries_.front().plan;
  }

 private:
  static constexpr size_t kMostPlans = 16;

  struct Entry {
    Program program;
    Scope scope;
    Names feeds;
    Names fetches;
    uint64_t revision;
    uint64_t generation;
    std::unique_ptr<Plan> plan;
  };

  std::vector<Entry> entries_;  // The most recently used comes first.
};

}  // namespace flotilla
