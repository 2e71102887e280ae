#include "flotilla/trainer/paddle/saved_files.h"

#include <fcntl.h>

#include <algorithm>

#include "flotilla/pserver/snapshot/record_file.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/tensor/shape.h"
#include "flotilla/trainer/paddle/table_shards.h"

namespace flotilla::paddle {
namespace {

using Path = std::filesystem::path;

// A parsed program takes some tens of times the memory of its file, so the file's size is limited.
constexpr uint64_t kMaxProgramBytes = 32 << 20;

// Paddle 1 gives every program's file this name. Paddle 2 uses <prefix>.pdmodel.
constexpr const char* kPaddle1Program = "__model__";

// Fleet saves the program and the dense parameters in this subfolder, beside the tables' folders.
constexpr const char* kFleetDenseFolder = "dnn_plugin";

// Returns the sorted paths of a folder's entries, without the hidden ones.
std::vector<Path> entries_in(const Path& folder) {
  std::vector<Path> entries;
  for (const std::string& name : names_in_folder(folder)) {
    if (!name.starts_with('.')) entries.push_back(folder / name);
  }
  std::ranges::sort(entries);
  return entries;
}

// Returns the folder's program, or an empty path if it has none. Throws if it has several.
Path program_in(const Path& folder) {
  if (is_regular_file(folder / kPaddle1Program)) return folder / kPaddle1Program;
  std::vector<Path> found = entries_in(folder);
  std::erase_if(found, [](const Path& path) { return path.extension() != ".pdmodel"; });
  if (found.size() > 1) {
    fail(ErrorCode::kConfiguration, "{} has several of Paddle's models; name one, such as {}",
         quote(folder.native()), quote(found.front().native()));
  }
  return found.empty() ? Path() : found.front();
}

bool is_paddle3_program(const Path& path) {
  std::string head(256, '\0');
  File(path, O_RDONLY).read_at(0, std::as_writable_bytes(std::span(head)));
  return head.find("\"base_code\"") != std::string::npos;
}

// Throws if the files at `prefix` are in one of Paddle's formats that cannot be read. The user is
// then told how to convert them, and not merely that there is no model.
void reject_unreadable_formats(const Path& prefix) {
  const auto has = [&](const char* extension) {
    return is_regular_file(Path(prefix) += extension);
  };
  // Paddle 3 writes over the parameters of an older model, and leaves its .pdmodel.
  if (has(".pdiparams") && has(".json") && is_paddle3_program(prefix.native() + ".json")) {
    fail(ErrorCode::kConfiguration,
         "{} is in Paddle 3's format, which is not read; give its state_dict to the same layers in "
         "Paddle 2.6, and save those{}",
         quote(prefix.native() + ".json"),
         has(".pdmodel") ? "; or if the .pdmodel beside it was saved later, remove the .json" : "");
  }
  if (has(".pdparams") && !has(".pdiparams")) {
    fail(ErrorCode::kConfiguration,
         "{} is a Python pickle, which is not read; load it in Paddle, and use "
         "save_inference_model or jit.save",
         quote(prefix.native() + ".pdparams"));
  }
}

// Returns the path without the extension of one of Paddle's files, if it has one.
Path prefix_of(const Path& path) {
  const std::vector<Path> extensions = {".pdmodel", ".pdiparams", ".pdparams", ".json"};
  return std::ranges::count(extensions, path.extension()) != 0 ? Path(path).replace_extension()
                                                               : path;
}

// Returns the file of a parameter that was saved by itself. The name comes from the program's file,
// so it is checked not to lead out of the folder.
Path file_of_parameter(const Path& folder, const std::string& name) {
  const Path relative = name;
  if (relative.is_absolute() || std::ranges::count(relative, Path("..")) != 0)
    fail(ErrorCode::kBadData, "a parameter is called {}, which names no file beside it",
         quote(name));
  return folder / relative;
}

void expect_as_declared(const StoredTensor& stored, const wire::Variable& declared) {
  const wire::TensorType& type = declared.type().dense().tensor();
  if (element_number(stored.dtype) == type.element() && shapes_agree(stored.shape, shape_of(type)))
    return;
  fail(ErrorCode::kBadData, "{} is not of this model: {} is {}{} there, and {} in the program",
       quote(stored.path.native()), quote(declared.name()), dtype_name(stored.dtype),
       shape_text(stored.shape), shape_text(shape_of(type)));
}

// Returns whether `path` is a folder that Flotilla saved, or the output folder of a job.
bool holds_flotilla_files(const Path& path) {
  for (const char* file : {kModelFile, kPersistablesFile}) {
    for (const char* subfolder : {"", "model", "state"}) {
      if (is_directory(path / subfolder) && exists(path / subfolder / file)) return true;
    }
  }
  return false;
}

// A sparse table's folder has shard files, and a dense table's has a file called part-000.
bool is_table_folder(const Path& path) {
  if (!is_directory(path)) return false;
  return !TableShards::files_in(path).empty() || exists(path / "part-000") ||
         exists(path / "part-000.gz");
}

}  // namespace

std::optional<SavedFiles> SavedFiles::find(const Path& path) try {
  if (holds_flotilla_files(path)) return std::nullopt;
  SavedFiles found;
  const Path pdmodel = prefix_of(path) += ".pdmodel";
  if (is_regular_file(pdmodel) || (is_regular_file(path) && path.filename() == kPaddle1Program)) {
    found.program_ = is_regular_file(pdmodel) ? pdmodel : path;
    found.folder_ = found.program_.has_parent_path() ? found.program_.parent_path() : ".";
  } else if (is_directory(path) && !found.search_folder(path)) {
    return std::nullopt;
  }
  if (found.program_.filename() != kPaddle1Program)
    reject_unreadable_formats(prefix_of(found.program_.empty() ? path : found.program_));
  return found.folder_.empty() ? std::nullopt : std::optional(found);
} catch (const std::filesystem::filesystem_error& error) {
  fail(ErrorCode::kIo, "cannot read {}: {}", quote(error.path1().native()), error.code().message());
}

bool SavedFiles::search_folder(const Path& path) {
  folder_ = is_directory(path / kFleetDenseFolder) ? path / kFleetDenseFolder : path;
  program_ = program_in(folder_);
  for (const Path& entry : entries_in(path)) {
    if (is_table_folder(entry)) tables_.push_back(entry);
    if (program_.empty()) reject_unreadable_formats(prefix_of(entry));
  }
  if (!TableShards::files_in(path).empty()) tables_.push_back(path);
  return !program_.empty() || !tables_.empty() ||
         std::ranges::any_of(entries_in(folder_), is_tensor_file);
}

wire::Program SavedFiles::read_program() const {
  const File file(program_, O_RDONLY);
  if (file.size() > kMaxProgramBytes) {
    fail(ErrorCode::kBadData, "{} is longer than the limit of {} MiB for a program",
         quote(program_.native()), kMaxProgramBytes >> 20);
  }
  std::string bytes(file.size(), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(bytes)));
  wire::Program program;
  if (!program.ParseFromString(bytes) || program.blocks().empty())
    fail(ErrorCode::kBadData, "{} is cut short, damaged, or not a program of Paddle's",
         quote(program_.native()));
  return program;
}

StoredTensors SavedFiles::list_parameters(const std::vector<std::string>& expected) const {
  return program_.empty() ? list_tensor_files(expected) : list_program_parameters();
}

StoredTensors SavedFiles::list_tensor_files(const std::vector<std::string>& expected) const {
  StoredTensors parameters;
  for (const Path& file : entries_in(folder_)) {
    const bool is_expected = std::ranges::count(expected, file.filename().native()) != 0;
    if (is_tensor_file(file) || (is_regular_file(file) && is_expected))
      parameters.emplace(file.filename(), list_tensors(file, 1).front());
  }
  return parameters;
}

StoredTensors SavedFiles::list_program_parameters() const {
  const wire::Program program = read_program();
  // A combined file holds the tensors in the order of their names, which is this map's order.
  std::map<std::string, const wire::Variable*> declared;
  for (const wire::Variable& variable : program.blocks(0).variables()) {
    if (variable.persistable() && variable.type().kind() == kDense)
      declared[variable.name()] = &variable;
  }
  std::vector<std::string> names;
  names.reserve(declared.size());
  for (const auto& [name, variable] : declared) names.push_back(name);
  StoredTensors parameters;
  if (names.empty()) return parameters;
  const Path combined = combined_file(names);
  const std::vector<StoredTensor> combined_tensors =
      combined.empty() ? std::vector<StoredTensor>() : list_tensors(combined, names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    const StoredTensor stored = combined.empty()
                                    ? list_tensors(file_of_parameter(folder_, names[i]), 1).front()
                                    : combined_tensors[i];
    expect_as_declared(stored, *declared[names[i]]);
    parameters.emplace(names[i], stored);
  }
  return parameters;
}

Path SavedFiles::combined_file(const std::vector<std::string>& names) const {
  if (program_.extension() == ".pdmodel") return Path(program_).replace_extension(".pdiparams");
  // Beside __model__, a combined file has whatever name the user gave it.
  std::vector<Path> candidates = entries_in(folder_);
  const auto is_a_parameter = [&](const Path& file) {
    return std::ranges::binary_search(names, file.filename().native());
  };
  if (std::ranges::any_of(candidates, is_a_parameter)) return {};
  std::erase_if(candidates, std::not_fn(is_tensor_file));
  if (candidates.size() > 1) {
    fail(ErrorCode::kConfiguration, "both {} and {} could be the parameters of {}; move one away",
         quote(candidates[0].native()), quote(candidates[1].native()), quote(program_.native()));
  }
  if (!candidates.empty()) return candidates.front();
  return exists(folder_ / "__params__") ? folder_ / "__params__" : Path();
}

std::vector<std::string> SavedFiles::all_paths() const {
  std::vector<std::string> paths;
  if (!program_.empty()) paths.push_back(program_);
  for (const auto& [name, stored] : list_parameters()) {
    if (paths.empty() || paths.back() != stored.path) paths.push_back(stored.path);
  }
  for (const Path& folder : tables_) {
    for (const Path& file : TableShards::files_in(folder)) paths.push_back(file);
  }
  return paths;
}

}  // namespace flotilla::paddle
