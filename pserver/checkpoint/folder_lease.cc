#include "flotilla/pserver/checkpoint/folder_lease.h"

#include <sys/stat.h>

#include <random>

#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLeasePrefix = ".attempt-";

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
  make_folders(lease.own_folder());
  for (const std::string& name : earlier) lease.remove_atomically(folder / name);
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

void FolderLease::begin_draft() const {
  remove_folder(draft());  // An abandoned checkpoint may have left one.
  if (mkdir(draft().c_str(), 0777) != 0) fail_io("cannot make the folder", draft().native());
}

void FolderLease::commit_draft(int64_t checkpoint) const {
  rename_durably(draft(), checkpoint_path(folder_, checkpoint));
}

void FolderLease::remove_checkpoint(int64_t checkpoint) const {
  remove_atomically(checkpoint_path(folder_, checkpoint));
}

fs::path FolderLease::own_folder() const {
  return folder_ / fmt::format("{}{}-{:08x}", kLeasePrefix, number_, key_);
}

void FolderLease::remove_atomically(const fs::path& path) const {
  const fs::path trash = own_folder() / path.filename();
  rename_durably(path, trash);
  // A file that is still open on another machine may stay. The next lease clears it.
  std::error_code ignored;
  fs::remove_all(trash, ignored);
}

}  // namespace flotilla
