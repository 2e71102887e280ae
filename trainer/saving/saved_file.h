// The one file of a saved model, or of saved training state: a manifest, and then the values.
#pragma once

#include <filesystem>
#include <map>

#include "flotilla/pserver/snapshot/value_writer.h"

namespace flotilla {

// Variables to save, each with the scope through which it is read.
struct SavedVariables {
  // Adds the program's persistable variables. Of several with one name, the first is kept.
  void add(const Program& program, const Scope& scope);

  Placement placement;
  std::map<std::string, Scope> scopes;
  RowFilters row_filters;
  std::map<std::string, RowEncoding> encodings;
};

// Writes the file, or has the servers write it if they can. One that is already at `path` stays
// whole until the new one replaces it.
void save_file(const std::filesystem::path& path, proto::ModelRecord::Manifest manifest,
               const SavedVariables& variables, TableContents contents);

// Saves the variables in the folder, with all that training needs to go on from them.
void save_training_state(const std::filesystem::path& folder, const SavedVariables& variables);

// Says whether a load first reads the whole file, so that a damaged one changes nothing.
enum class Verification { kFirst, kWhileLoading };

// Gives the partition its share of the folder's training state or of its model, whichever is newer.
// The folder may be one of Paddle's. Variables are matched by name, and parameters that the folder
// lacks keep their values and are logged. The partition's tables must exist. A delta is loaded on
// top of their rows, so kWhileLoading, which is for empty tables, refuses one.
void load_saved_values(const std::filesystem::path& folder, const Partition& partition,
                       Verification verification = Verification::kFirst);

}  // namespace flotilla
