#include "flotilla/pserver/checkpoint/folder_lease.h"

#include <random>

#include <fcntl.h>
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLeasePrefix = ".attempt-";
constexpr std::string_view kPrimaryPrefix = "primary-";

// A file that is still open on another machine may stay. The folder then keeps its mark, and the
// next checkpoint clears it.
void remove_unfinished(const fs::path& checkpoint) {
  remove_parts(checkpoint);
  if (names_in_folder(checkpoint).size() > 1) return;
  std::error_code ignored;
  fs::remove_all(checkpoint, ignored);
}

// The lease's owner may be adding a file at the same moment.
void revoke(const fs::path& lease) {
  constexpr int kAttempts = 3;
  std::error_code ignored;
  for (int attempt = 1; attempt < kAttempts; ++attempt) fs::remove_all(lease, ignored);
  remove_folder(lease);
}

}  // namespace

FolderLease FolderLease::claim(const fs::path& folder) {
  make_folders(folder);
  std::vector<std::string> earlier = names_in_folder(folder);
  std::erase_if(earlier, [](const std::string& name) { return !name.starts_with(kLeasePrefix); });
  int64_t highest = 0;
  for (const std::string& name : earlier) {
    const std::string number =
        name.substr(kLeasePrefix.size(), name.rfind('-') - kLeasePrefix.size());
    highest = std::max<int64_t>(highest, parse_number<uint32_t>(number).value_or(0));
  }
  FolderLease lease(folder, highest + 1, std::random_device()());
  make_folders(lease.staging_folder());
  for (const std::string& name : earlier) revoke(folder / name);
  return lease;
}

FolderLease::FolderLease(fs::path folder, int64_t number, uint64_t key)
    : folder_(std::move(folder)), number_(number), key_(key) {}

bool FolderLease::is_current() const {
  std::error_code error;
  return fs::status(own_folder(), error).type() != fs::file_type::not_found;
}

void FolderLease::expect_current() const {
  if (is_current()) return;
  fail(ErrorCode::kConfiguration,
       "a newer run has taken over {}, or the folder was removed, so this run ends",
       quote(folder_.native()));
}

// A primary that was frozen may come here after its successor, and then revokes only itself.
void FolderLease::become_primary(int64_t view) {
  expect_current();
  primary_since_ = view;
  make_new_folder(staging_folder());
  for (const std::string& name : names_in_folder(own_folder())) {
    if (!name.starts_with(kPrimaryPrefix)) continue;
    const int64_t other = parse_number<int64_t>(name.substr(kPrimaryPrefix.size())).value_or(0);
    if (other != view) revoke(other < view ? own_folder() / name : staging_folder());
  }
}

int64_t FolderLease::begin_checkpoint(int64_t least) const {
  expect_current();
  const std::vector<int64_t> taken = kCheckpointNames.numbers_in(folder_);
  int64_t checkpoint = std::max(least, taken.empty() ? 0 : taken.front()) + 1;
  while (!make_new_folder(checkpoint_path(folder_, checkpoint))) ++checkpoint;
  // This fails without the lease, so no lower number can be a newer run's.
  mark_as_unfinished(checkpoint_path(folder_, checkpoint));
  return checkpoint;
}

void FolderLease::remove_abandoned(int64_t checkpoint) const {
  for (const int64_t number : unfinished_checkpoints_in(folder_)) {
    if (number < checkpoint) remove_unfinished(checkpoint_path(folder_, number));
  }
}

void FolderLease::commit_checkpoint(int64_t checkpoint, CheckpointManifest manifest) const {
  const fs::path path = checkpoint_path(folder_, checkpoint);
  const fs::path staged = staging_folder() / fmt::format("manifest-{}", checkpoint);
  write_checkpoint_manifest(staged, std::move(manifest));
  rename_durably(staged, path / kManifestFile);
  std::error_code ignored;
  fs::remove(path / kUnfinishedMark, ignored);
}

void FolderLease::remove_checkpoint(int64_t checkpoint) const {
  const fs::path path = checkpoint_path(folder_, checkpoint);
  mark_as_unfinished(path);
  sync_folder(path);
  if (exists(path / kManifestFile)) {
    const fs::path trash = staging_folder() / fmt::format("removed-{}", checkpoint);
    rename_durably(path / kManifestFile, trash);
    std::error_code ignored;
    fs::remove(trash, ignored);
  }
  remove_unfinished(path);
}

fs::path FolderLease::own_folder() const {
  return folder_ / fmt::format("{}{}-{:08x}", kLeasePrefix, number_, key_);
}

fs::path FolderLease::staging_folder() const {
  return own_folder() / fmt::format("{}{}", kPrimaryPrefix, primary_since_);
}

void FolderLease::mark_as_unfinished(const fs::path& checkpoint) const {
  const fs::path staged = staging_folder() / checkpoint.filename();
  const fs::path mark = checkpoint / kUnfinishedMark;
  File(staged, O_WRONLY | O_CREAT).write({});
  if (rename(staged.c_str(), mark.c_str()) != 0) fail_io("cannot write", mark.native());
}

void remove_parts(const fs::path& checkpoint) noexcept {
  std::error_code error;
  for (fs::directory_iterator at(checkpoint, error); !error && at != end(at); at.increment(error)) {
    std::error_code ignored;
    if (at->path().filename() != kUnfinishedMark) fs::remove_all(at->path(), ignored);
  }
}

}  // namespace flotilla
