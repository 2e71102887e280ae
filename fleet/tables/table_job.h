// Describes a TableClient's job as an ordinary pair of programs, so that the transpiler, the
// servers and checkpoints need know nothing of it. The forward and backward passes of those never
// run.
#pragma once

#include "flotilla/fleet/table_client.h"
#include "flotilla/proto/table_job.pb.h"
#include "flotilla/runtime/program/program_desc.h"

namespace flotilla {

// The variable that carries the bytes of the client's owner into checkpoints and saved files.
VarDesc client_state_var();

// Returns the name of the variable that multiplies the learning rates of this type.
std::string rate_factor_name(DataType dtype);

proto::TableJob describe_table_job(const std::vector<TableGroup>& groups, uint64_t seed,
                                   const std::optional<TableCheckpoints>& checkpoints);

// Throws unless both jobs have the same tables, and both or neither keep checkpoints.
void expect_same_tables(const proto::TableJob& own, const proto::TableJob& of_trainer_0);

// Parses the value of a job's bootstrap.
proto::TableJob parse_table_job(const std::string& value);

// Takes the Fleet to where minimize and keep_checkpoints would, for programs that run in `scope`.
void adopt_table_job(const proto::TableJob& job, Fleet& fleet, const DistributedStrategy& strategy,
                     const Scope& scope);

// Returns the ops of a trainer's program that take the tables' gradients. They check those, and
// apply them or send them.
BlockDesc step_ending_of(const Program& trainer_program);

}  // namespace flotilla
