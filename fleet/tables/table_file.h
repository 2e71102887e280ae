// The file that TableClient::save writes. It is saved training state that has only weights.
#pragma once

#include "flotilla/trainer/parameters/scope_binding.h"

namespace flotilla {

// A job's tables, by the names that they have in the file.
using TablesBySavedName = std::map<std::string, HeldVariable>;

void write_table_file(const std::filesystem::path& folder, const TablesBySavedName& tables,
                      std::string_view client_state);

// Reads and checks the whole file.
std::string client_state_in(const std::filesystem::path& folder);

// Throws unless the file is whole, and has each of the tables with the same type and width.
void expect_tables_in(const std::filesystem::path& folder, const TablesBySavedName& tables);

// Sets the tables' rows that the file has, a page at a time.
void assign_rows_in(const std::filesystem::path& folder, const TablesBySavedName& tables);

}  // namespace flotilla
