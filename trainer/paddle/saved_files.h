// Finding what Paddle has saved.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "flotilla/trainer/paddle/paddle_types.h"
#include "flotilla/trainer/paddle/tensor_file.h"

namespace flotilla::paddle {

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

class SavedFiles {
 public:
  // `path` is a model's prefix or one of its files, or a folder with one model, with a file for
  // each parameter, or as Fleet saves. None if it is none of these, or holds a Flotilla file.
  static std::optional<SavedFiles> find(const std::filesystem::path& path);

  const std::filesystem::path& folder() const { return folder_; }

  // Empty if there are only parameters.
  const std::filesystem::path& program_path() const { return program_; }
  wire::Program read_program() const;

  // The program's stored tensors by name, or without one, each file's. It reads no elements. A
  // file that has an `expected` name must be a tensor, and other files may be anything.
  StoredTensors list_parameters(const std::vector<std::string>& expected = {}) const;

  // Each has a table, as numbered or as renamed. Fleet's dense tables are among them.
  const std::vector<std::filesystem::path>& table_folders() const { return tables_; }

  // All that any of these reads.
  std::vector<std::string> all_paths() const;

 private:
  std::filesystem::path combined_file(const std::vector<std::string>& names) const;

  std::filesystem::path folder_;  // Of the program and the parameters.
  std::filesystem::path program_;
  std::vector<std::filesystem::path> tables_;
};

}  // namespace flotilla::paddle
