// Finds the files that Paddle has saved, in any of its layouts.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "flotilla/trainer/paddle/paddle_types.h"
#include "flotilla/trainer/paddle/tensor_file.h"

namespace flotilla::paddle {

// Tensors by their variables' names.
using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

// The paths of one saved model or set of parameters: a program, dense parameters and sparse tables,
// any of which may be absent. An object holds no open file and never changes, so threads may share
// it.
class SavedFiles {
 public:
  // `path` may be a model's prefix, one of a model's files, or a folder. A folder may hold one
  // model, a file for each parameter, or what Fleet saves. Returns nullopt if `path` is none of
  // these, or if it holds one of Flotilla's own files. Throws, with advice, for those of Paddle's
  // formats that cannot be read.
  static std::optional<SavedFiles> find(const std::filesystem::path& path);

  // Returns the folder of the program and the dense parameters.
  const std::filesystem::path& folder() const { return folder_; }

  // Returns the program's file, or an empty path if only parameters were saved.
  const std::filesystem::path& program_path() const { return program_; }

  // Parses the program, which has at least one block. Throws kBadData if it is damaged or too long.
  wire::Program read_program() const;

  // Locates the dense parameters without reading their elements. With a program, these are its
  // persistable tensors. Without one, each tensor file in the folder is a parameter of the file's
  // name; a file whose name is in `expected` must be a tensor, and other files may be anything.
  StoredTensors list_parameters(const std::vector<std::string>& expected = {}) const;

  // Returns a folder for each table, whether it still has Fleet's number or the user has renamed
  // it. Fleet's dense tables are included.
  const std::vector<std::filesystem::path>& table_folders() const { return tables_; }

  // Returns every file that loading the program, the parameters and the tables would read.
  std::vector<std::string> all_paths() const;

 private:
  // Looks for a program and tables in a folder. Returns whether it has any of Paddle's files.
  bool search_folder(const std::filesystem::path& path);

  StoredTensors list_tensor_files(const std::vector<std::string>& expected) const;
  StoredTensors list_program_parameters() const;

  // Returns the file that holds all these parameters, or an empty path if each has its own file.
  // `names` must be sorted.
  std::filesystem::path combined_file(const std::vector<std::string>& names) const;

  std::filesystem::path folder_;
  std::filesystem::path program_;
  std::vector<std::filesystem::path> tables_;
};

}  // namespace flotilla::paddle
