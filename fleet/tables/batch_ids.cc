#include "flotilla/fleet/tables/batch_ids.h"

namespace flotilla {

BatchIds::BatchIds(const std::vector<TableIds>& lookups) {
  const auto state = std::make_shared<State>();
  for (const TableIds& lookup : lookups) {
    State::Table& table = state->tables[{lookup.table, lookup.purpose}];
    NumberedIds& list = table.lists.emplace_back();
    list.set_ids({lookup.ids});
    table.distinct.add({lookup.ids}, list.numbers);
    state->is_for_training = state->is_for_training || lookup.purpose == ReadFor::kTraining;
  }
  for (auto& [key, table] : state->tables) {
    table.ids = table.distinct.ids();
    if (table.lists.size() == 1) table.lists.front().distinct = table.ids;
  }
  state_ = state;
}

const BatchIds::State::Table* BatchIds::State::find(const Key& key) const {
  const auto found = tables.find(key);
  return found == tables.end() ? nullptr : &found->second;
}

}  // namespace flotilla
