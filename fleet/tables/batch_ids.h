#pragma once

#include "flotilla/fleet/tables/distinct_ids.h"

namespace flotilla {

struct BatchIds::State {
  struct Table {
    DistinctIds distinct;
    Tensor ids;
    std::vector<NumberedIds> lists;  // One for each look-up that was named.
  };

  using Key = std::pair<std::string, ReadFor>;

  // Returns null if the batch has no ids for the table.
  const Table* find(const Key& key) const;

  std::map<Key, Table> tables;
  bool is_for_training = false;
};

}  // namespace flotilla
