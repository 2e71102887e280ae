#include "flotilla/trainer/inference_model.h"

#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/same_variable.h"
#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/trainer/paddle/import_model.h"
#include "flotilla/trainer/saving/saved_file.h"

namespace flotilla {
namespace {

// Returns a copy of the targets' program with only the ops that compute them from the feeds.
Program inference_program(const std::vector<Variable>& feeds,
                          const std::vector<Variable>& targets) {
  if (targets.empty()) fail_argument("a model to save needs at least one target");
  const Program program = targets.front().program().clone(true);
  expect_variables_of(targets.front().program(), targets);
  BlockDesc& block = ProgramAccess::edit(program).blocks.front();
  const Names feed_names = names_of(feeds);
  const Names target_names = names_of(targets);
  const NameSet given(feed_names.begin(), feed_names.end());
  NameSet kept(target_names.begin(), target_names.end());
  keep_ops(block, ops_needed(block, kept, given));
  for (const auto& list : {feeds, targets}) {
    for (const Variable& variable : list) block.vars.emplace(variable.name(), variable.desc());
  }
  kept.insert(given.begin(), given.end());
  drop_unused_vars(block, kept);

  for (const OpDesc& op : block.ops) {
    if (op.type != "recv" && op.type != "distributed_lookup_table") continue;
    fail_argument("the targets are in a trainer's program; pass those that the layers returned");
  }
  const NameSet written = written_names(block);
  for (const auto& [name, var] : block.vars) {
    const bool has_source = var.persistable || written.contains(name);
    if (!has_source && !given.contains(name)) {
      fail_argument("the targets depend on {}, which is not among the feeds", quote(name));
    }
    if (has_source && given.contains(name)) {
      fail_argument("{} cannot be a feed, because the model stores or computes it", quote(name));
    }
  }
  return program;
}

// A file must not make its reader listen on a port, or run an op whose shapes nothing has checked.
void expect_only_computation(const Program& program) {
  for (const OpDesc& op : global_block_of(program).ops) {
    const OpDef& definition = op_registry().find(op.type);
    if (definition.infer && !definition.has_side_effect && op.role == OpRole::kForward) continue;
    fail(ErrorCode::kBadData, "the model has the op {}, which has no place in a prediction",
         quote(op.type));
  }
}

InferenceModel model_from(const proto::ModelRecord::Manifest& manifest) {
  InferenceModel model{.program = Program::parse(manifest.program()),
                       .feed_names = {manifest.feed_names().begin(), manifest.feed_names().end()}};
  expect_only_computation(model.program);
  for (const std::string& name : manifest.fetch_names()) {
    model.targets.push_back(model.program.global_block().var(name));
  }
  for (const auto& note : manifest.metadata()) model.metadata[note.key()] = note.value();
  create_empty_tables(global_block_of(model.program), model.scope);
  return model;
}

}  // namespace

void save_inference_model(const std::filesystem::path& folder, const std::vector<Variable>& feeds,
                          const std::vector<Variable>& targets, const SaveOptions& options) {
  const Program program = inference_program(feeds, targets);
  proto::ModelRecord::Manifest manifest;
  manifest.set_program(program.serialize());
  for (const Variable& feed : feeds) manifest.add_feed_names(feed.name());
  for (const Variable& target : targets) manifest.add_fetch_names(target.name());
  for (const auto& [key, value] : options.metadata) {
    proto::ModelRecord::Manifest::Note& note = *manifest.add_metadata();
    note.set_key(key);
    note.set_value(value);
  }
  SavedVariables variables;
  variables.add(program, options.scope.value_or(global_scope()));
  for (const auto& [name, filter] : options.row_filters) {
    const bool is_pruned = targets.front().program().global_block().has_var(name) &&
                           !variables.placement.contains(name);
    if (!is_pruned) variables.row_filters.emplace(name, filter);
  }
  save_file(folder / kModelFile, std::move(manifest), variables, TableContents::kWeights);
}

InferenceModel load_inference_model(const std::filesystem::path& folder) {
  if (const auto files = paddle::SavedFiles::find(folder)) return paddle::import_model(*files);
  RecordReader reader(folder / kModelFile);
  const proto::ModelRecord::Manifest manifest = read_manifest(reader);
  if (manifest.is_delta()) {
    fail_argument("{} is a delta; open a whole model, and then pass this one to load_persistables",
                  quote(folder.native()));
  }
  InferenceModel model = model_from(manifest);
  ValueLoader loader({whole_placement(global_block_of(model.program)), model.scope});
  loader.load(reader);
  loader.expect_complete();
  return model;
}

}  // namespace flotilla
