#include "flotilla/trainer/saving/saved_file.h"

#include <absl/cleanup/cleanup.h>
#include <fcntl.h>

#include <random>

#include "flotilla/pserver/snapshot/chain.h"
#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/trainer/paddle/warm_start.h"
#include "flotilla/trainer/parameters/scope_binding.h"
#include "flotilla/trainer/saving/filtered_page.h"
#include "flotilla/trainer/saving/newest_file.h"

namespace flotilla {
namespace {

// Reads each variable through the ParameterService that holds it.
class ServiceValues final : public ValueSource {
 public:
  explicit ServiceValues(const SavedVariables& variables) : filters_(variables.row_filters) {
    for (const auto& [name, placed] : variables.placement)
      held_.emplace(name, find_held_variable(variables.scopes.at(name), placed.var));
  }

  Tensor read_dense(const VarDesc& var) override {
    const HeldVariable& held = held_.at(var.name);
    Tensor value;
    const DenseRead read{&held.placed, &value};
    held.service->read(std::nullopt, {&read, 1}, {});
    return value;
  }

  void read_shards(const VarDesc& table, std::span<const int> shards, TableContents contents,
                   const PageConsumer& use) override {
    const HeldVariable& held = held_.at(table.name);
    const auto filter = filters_.find(table.name);
    if (filter == filters_.end()) {
      held.service->read_shards(held.placed, shards, contents, use);
      return;
    }
    held.service->read_shards(
        held.placed, shards, TableContents::kTrainingState,
        [&](const TablePage& page) { use(filtered_page(page, table, filter->second, contents)); });
  }

 private:
  std::map<std::string, HeldVariable> held_;
  RowFilters filters_;
};

void write_file(const std::filesystem::path& path, const proto::ModelRecord::Manifest& manifest,
                const Selection& selection, ValueSource& values) {
  RecordWriter writer(path);
  write_manifest(manifest, writer);
  write_values(selection, values, writer);
  writer.commit();
}

// Returns whether this process sees the servers' folder, and can rename files from there to `path`.
bool can_move_to(const JointFile& file, const std::filesystem::path& path) {
  const std::filesystem::path folder = absolute(path).parent_path();
  const std::filesystem::path probe = folder / fmt::format(".probe-{:016x}", file.key);
  make_folders(folder);
  File(probe, O_WRONLY | O_CREAT).write({});
  std::error_code error;
  rename(probe, file.head_path(), error);
  if (error) remove(probe);
  return !error;
}

// Returns false, and writes nothing, unless servers hold all the tables and share a folder with
// this process.
bool save_on_servers(const std::filesystem::path& path,
                     const proto::ModelRecord::Manifest& manifest, const SavedVariables& variables,
                     TableContents contents, ValueSource& values) {
  std::shared_ptr<ParameterService> service;
  Placement dense;
  Names tables;
  for (const auto& [name, placed] : variables.placement) {
    if (placed.var.kind != VarKind::kTable) {
      dense.emplace(name, placed);
      continue;
    }
    const HeldVariable held = find_held_variable(variables.scopes.at(name), placed.var);
    if (service && service != held.service) return false;
    service = held.service;
    tables.push_back(name);
  }
  const std::optional<std::filesystem::path> folder =
      service && variables.row_filters.empty() ? service->joint_folder() : std::nullopt;
  if (!folder) return false;
  std::random_device random;
  const JointFile file{*folder, std::uniform_int_distribution<uint64_t>()(random)};
  if (!can_move_to(file, path)) return false;
  const absl::Cleanup remove_pieces = [&] { file.remove(); };
  write_file(file.head_path(), manifest, {dense, contents}, values);
  service->write_joint_file(file, tables, contents);
  rename_durably(file.whole_path(), path);
  log(LogLevel::kDebug, "the servers wrote {}", printable(path.native()));
  return true;
}

// Checks the filters, and returns whether they make the file a delta.
bool makes_a_delta(const SavedVariables& variables) {
  bool is_delta = false;
  for (const auto& [name, filter] : variables.row_filters) {
    const auto placed = variables.placement.find(name);
    if (placed == variables.placement.end() || placed->second.var.kind != VarKind::kTable)
      fail_argument("there is a filter for {}, but no table has that name", quote(name));
    check_filter(filter);
    is_delta = is_delta || filter.min_new_score > 0;
  }
  return is_delta;
}

// Returns those of `wanted` that the saved program declares. Throws if one differs in type or
// shape, or if no parameter is among them.
Placement variables_in_file(const Program& saved, const Placement& wanted,
                            const std::filesystem::path& path) {
  const auto& declared = global_block_of(saved).vars;
  Placement matched;
  Names missing;
  size_t parameters = 0;
  for (const auto& [name, placed] : wanted) {
    if (placed.var.is_parameter) ++parameters;
    const auto found = declared.find(name);
    if (found == declared.end() || !found->second.persistable) {
      if (placed.var.is_parameter) missing.push_back(quote(name));
    } else if (describe(found->second) != describe(placed.var)) {
      fail_argument("{} is {} in {}, but {} in the program", quote(name), describe(found->second),
                    quote(path.native()), describe(placed.var));
    } else {
      matched.emplace(name, placed);
    }
  }
  if (missing.empty()) return matched;
  if (missing.size() == parameters) {
    fail_argument("{} has none of the program's parameters, such as {}", quote(path.native()),
                  missing.front());
  }
  log(LogLevel::kWarning, "these are not in {}, and keep their values: {}", quote(path.native()),
      join(missing));
  return matched;
}

}  // namespace

void SavedVariables::add(const Program& program, const Scope& scope) {
  for (const auto& [name, placed] : whole_placement(global_block_of(program))) {
    placement.emplace(name, placed);
    scopes.emplace(name, scope);
  }
}

void save_file(const std::filesystem::path& path, proto::ModelRecord::Manifest manifest,
               const SavedVariables& variables, TableContents contents) {
  manifest.set_is_delta(makes_a_delta(variables));
  manifest.set_older_sibling(older_sibling_of(path));
  ServiceValues values(variables);
  if (save_on_servers(path, manifest, variables, contents, values)) return;
  write_file(
      path, manifest,
      {.placement = variables.placement, .contents = contents, .encodings = variables.encodings},
      values);
}

void save_training_state(const std::filesystem::path& folder, const SavedVariables& variables) {
  proto::ModelRecord::Manifest manifest;
  manifest.set_program(listing_of(variables.placement));
  save_file(folder / kPersistablesFile, std::move(manifest), variables,
            TableContents::kTrainingState);
}

void load_saved_values(const std::filesystem::path& folder, const Partition& partition,
                       Verification verification) {
  if (const auto files = paddle::SavedFiles::find(folder)) {
    paddle::warm_start(*files, partition, folder);
    return;
  }
  const std::filesystem::path path = newest_file_in(folder);
  RecordReader reader(path);
  const proto::ModelRecord::Manifest manifest = read_manifest(reader);
  if (manifest.is_delta() && verification == Verification::kWhileLoading) {
    fail_argument("{} is a delta; start from a whole save, and then pass this one to load_model",
                  quote(folder.native()));
  }
  const Program saved = Program::parse(manifest.program());
  Placement matched = variables_in_file(saved, partition.placement, path);
  if (verification == Verification::kFirst) {
    RecordReader first_pass(path);
    read_manifest(first_pass);
    verify_values(first_pass);
    for (const proto::ChainLink& link : manifest.links()) {
      for (int index = 0; index < link.parts_size(); ++index) {
        RecordReader part = open_chain_file(part_path(version_link_path(folder, link), index));
        verify_values(part);
      }
    }
  }
  load_values(reader, manifest,
              {std::move(matched), partition.scope, partition.index, partition.count});
}

}  // namespace flotilla
