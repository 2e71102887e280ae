#include "flotilla/trainer/inference_model.h"

#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/defaults.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/same_variable.h"
#include "flotilla/runtime/registry/op_registry.h"
#include "flotilla/trainer/paddle/import_model.h"
#include "flotilla/trainer/saving/model_file.h"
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

// The model has no values yet.
InferenceModel model_from(const proto::ModelRecord::Manifest& manifest,
                          const std::filesystem::path& folder) {
  if (manifest.is_delta()) {
    fail_argument("{} is a delta; open a whole model, and then pass this one to load_persistables",
                  quote(folder.native()));
  }
  InferenceModel model{.program = Program::parse(manifest.program()),
                       .feed_names = {manifest.feed_names().begin(), manifest.feed_names().end()}};
  expect_only_computation(model.program);
  for (const std::string& name : manifest.fetch_names()) {
    model.targets.push_back(model.program.global_block().var(name));
  }
  for (const auto& note : manifest.metadata()) model.metadata[note.key()] = note.value();
  return model;
}

proto::ModelRecord::Manifest manifest_of(const Program& program, const Names& feeds,
                                         const std::vector<Variable>& targets,
                                         const std::map<std::string, std::string>& metadata) {
  proto::ModelRecord::Manifest manifest;
  manifest.set_program(program.serialize());
  for (const std::string& feed : feeds) manifest.add_feed_names(feed);
  for (const Variable& target : targets) manifest.add_fetch_names(target.name());
  for (const auto& [key, value] : metadata) {
    proto::ModelRecord::Manifest::Note& note = *manifest.add_metadata();
    note.set_key(key);
    note.set_value(value);
  }
  return manifest;
}

}  // namespace

proto::ModelRecord::Manifest model_manifest(const std::vector<Variable>& feeds,
                                            const std::vector<Variable>& targets,
                                            const std::map<std::string, std::string>& metadata) {
  return manifest_of(inference_program(feeds, targets), names_of(feeds), targets, metadata);
}

void save_inference_model(const std::filesystem::path& folder, const std::vector<Variable>& feeds,
                          const std::vector<Variable>& targets, const SaveOptions& options) {
  const Program program = inference_program(feeds, targets);
  SavedVariables variables;
  variables.add(program, options.scope.value_or(global_scope()));
  for (const auto& [name, filter] : options.row_filters) {
    const bool is_pruned = targets.front().program().global_block().has_var(name) &&
                           !variables.placement.contains(name);
    if (!is_pruned) variables.row_filters.emplace(name, filter);
  }
  save_file(folder / kModelFile, manifest_of(program, names_of(feeds), targets, options.metadata),
            variables, TableContents::kWeights);
}

void save_encoded_model(const std::filesystem::path& folder, const InferenceModel& model,
                        const std::map<std::string, RowEncoding>& encodings) {
  SavedVariables variables;
  variables.add(model.program, model.scope);
  variables.encodings = encodings;
  save_file(folder / kModelFile,
            manifest_of(model.program, model.feed_names, model.targets, model.metadata), variables,
            TableContents::kWeights);
}

InferenceModel load_inference_model(const std::filesystem::path& folder) {
  if (const auto files = paddle::SavedFiles::find(folder)) return paddle::import_model(*files);
  RecordReader reader(folder / kModelFile);
  const proto::ModelRecord::Manifest manifest = read_manifest(reader);
  InferenceModel model = model_from(manifest, folder);
  create_empty_tables(global_block_of(model.program), model.scope);
  load_values(reader, manifest, {whole_placement(global_block_of(model.program)), model.scope});
  return model;
}

MappedModel MappedModel::open(const std::filesystem::path& folder, MappedFile::Residence residence,
                              const MappedValues* earlier) {
  if (const auto files = paddle::SavedFiles::find(folder))
    return {paddle::import_model(*files), nullptr, "1"};
  RecordReader reader(folder / kModelFile);
  const proto::ModelRecord::Manifest manifest = read_manifest(reader);
  if (!manifest.links().empty()) {
    verify_values(reader);
    return of_version(folder, manifest, residence, earlier);
  }
  MappedModel model{model_from(manifest, folder)};
  model.values = std::make_shared<MappedValues>(
      whole_placement(global_block_of(model.network.program)), reader, residence);
  model.network.scope = model.values->scope();
  model.version = fmt::format("{:016x}", reader.identity().checksum());
  return model;
}

MappedModel MappedModel::of_version(const std::filesystem::path& folder,
                                    const proto::ModelRecord::Manifest& manifest,
                                    MappedFile::Residence residence, const MappedValues* earlier) {
  MappedModel model{model_from(manifest, folder)};
  const Chain chain(manifest.links().begin(), manifest.links().end());
  model.values = std::make_shared<MappedValues>(
      whole_placement(global_block_of(model.network.program)), folder, chain, residence, earlier);
  model.network.scope = model.values->scope();
  model.version = std::to_string(chain.back().number());
  return model;
}

}  // namespace flotilla
