// Converts a page of a table to and from the record that stores it.
#pragma once

#include "flotilla/pserver/snapshot/record_file.h"
#include "flotilla/runtime/table/row_encoding.h"
#include "flotilla/runtime/table/sparse_table.h"

namespace flotilla {

// Says which of a Rows record's tensors is which. The first two are the ids and their rows.
struct PageLayout {
  // Returns nothing if the record has the wrong number of tensors.
  static std::optional<PageLayout> of(const proto::ModelRecord& head);

  bool is_for_training = false;
  std::optional<int> removed = {};
  std::optional<int> index = {};
};

// A page of weights alone gets an index, and only such a page may have an encoding.
Record page_record(const std::string& table, const TablePage& page, RowEncoding encoding);

// The record must have a PageLayout. If its tensors were not read, the page has none.
TablePage page_in(const Record& record);

// Returns the form of a record's rows of weights. Throws unless its tensors have that form.
RowFormat row_format_of(const Record& record);

// Returns the page without what only training needs.
TablePage weights_of(const TablePage& page, int64_t width);

}  // namespace flotilla
