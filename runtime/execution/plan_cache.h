#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "flotilla/runtime/executor.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/same_variable.h"
#include "flotilla/runtime/program/value.h"

namespace flotilla {

// Owns what an executor has prepared for the last few combinations of program, feed names, fetches
// and scope. It drops a plan when its program is edited or its scope gains or loses a name or a
// resource. Use it from one thread at a time.
template <typename Plan>
class PlanCache {
 public:
  // Returns the plan for this combination, which stays valid until the next call. If there is no
  // current one, make(feed names, fetch names) must return a new one as a std::unique_ptr<Plan>.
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
             std::ranges::equal(entry.fetches, fetch_list, is_same_handle);
    });
    if (found != entries_.end()) {
      std::rotate(entries_.begin(), found, found + 1);
      return *entries_.front().plan;
    }
    Names feeds;
    for (const auto& [name, tensor] : feed) feeds.push_back(name);
    expect_variables_of(program, fetch_list);
    std::unique_ptr<Plan> plan = make(feeds, names_of(fetch_list));
    if (entries_.size() == kMostPlans) entries_.pop_back();
    entries_.insert(entries_.begin(),
                    {program, scope, feeds, fetch_list, ProgramAccess::revision(program),
                     ScopeAccess::generation(scope), std::move(plan)});
    return *entries_.front().plan;
  }

 private:
  static constexpr size_t kMostPlans = 16;

  static bool is_same_handle(const Variable& one, const Variable& other) {
    return one.name() == other.name() && one.program() == other.program();
  }

  struct Entry {
    Program program;
    Scope scope;
    Names feeds;
    std::vector<Variable> fetches;
    uint64_t revision;
    uint64_t generation;
    std::unique_ptr<Plan> plan;
  };

  std::vector<Entry> entries_;  // The most recently used comes first.
};

}  // namespace flotilla
