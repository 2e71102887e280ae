// Stored variables as the records of a file, wherever they live.
#pragma once

#include "flotilla/pserver/protocol/placement.h"
#include "flotilla/pserver/snapshot/value_records.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"

namespace flotilla {

enum class Purpose {
  kPrediction,  // A table's weights alone.
  kTraining,    // Its optimizer state and admission counts too.
};

// From the servers if they hold it for this scope, a page at a time, or else from the scope. A
// parameter that is not finite is refused, so that it cannot replace a model that works.
void write_variable(const VarDesc& var, const Scope& scope, Purpose purpose, RecordWriter& writer);

// The block's persistable variables, each in one piece.
Placement held_whole(const BlockDesc& block);

// An empty one for each that the block declares.
void make_tables(const BlockDesc& block, const Scope& scope);

proto::ModelRecord::Manifest read_manifest(RecordReader& reader);

// Reads the rest of the file into the partition's pieces. Its tables must exist.
void read_variables(RecordReader& reader, const Partition& partition);

// The same from whichever file the folder has, after checking that the variables are alike. Those
// that the file lacks keep their values, and are logged. It also takes Paddle's files.
void load_variables(const std::filesystem::path& folder, const Partition& partition);

// Saves each variable from its scope. Of several with one name, it takes the first.
void save_variables(const std::filesystem::path& folder,
                    const std::vector<std::pair<Program, Scope>>& sources);

}  // namespace flotilla
