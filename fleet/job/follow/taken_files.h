#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace flotilla::job {

struct TakenFile {
  std::string name;  // Its path within the folder that is followed.
  int64_t size = 0;
  int64_t modified = 0;  // In nanoseconds since 1970.
  uint64_t hash = 0;     // Of all its bytes.
};

// The files that a job has taken, in order. Each is on the disk's list before it is trained on, and
// a checkpoint says how many are done. So after a crash, the job takes the others again in the same
// order. docs/formats.md describes the list.
class TakenFiles {
 public:
  // Reads the list at `path`, or starts a new one if that is not of this run. Throws kBadData if it
  // is damaged.
  TakenFiles(std::filesystem::path path, uint64_t run);

  const std::vector<TakenFile>& all() const { return files_; }

  // Returns once the file is on the disk's list.
  void add(const TakenFile& file);

 private:
  std::filesystem::path path_;
  std::vector<TakenFile> files_;
};

}  // namespace flotilla::job
