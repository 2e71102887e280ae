#include "flotilla/pserver/checkpoint/attempt.h"

#include <sys/stat.h>

#include <random>

#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kClaimPrefix = ".attempt-";

}  // namespace

Attempt Attempt::claim(const fs::path& folder) {
  make_folders(folder);
  std::vector<std::string> earlier = names_in_folder(folder);
  std::erase_if(earlier, [](const std::string& name) { return !name.starts_with(kClaimPrefix); });
  int64_t highest = 0;
  for (const std::string& name : earlier) {
    const std::string number =
        name.substr(kClaimPrefix.size(), name.rfind('-') - kClaimPrefix.size());
    highest = std::max<int64_t>(highest, parse_number<uint32_t>(number).value_or(0));
  }
  Attempt attempt(folder, highest + 1, std::random_device()());
  make_folders(attempt.own_folder());
  for (const std::string& name : earlier) attempt.remove_at_once(folder / name);
  return attempt;
}

Attempt::Attempt(fs::path folder, int64_t number, uint64_t key)
    : folder_(std::move(folder)), number_(number), key_(key) {}

bool Attempt::is_current() const {
  std::error_code error;
  return fs::status(own_folder(), error).type() != fs::file_type::not_found;
}

void Attempt::expect_current() const {
  if (is_current()) return;
  fail(ErrorCode::kConfiguration,
       "a newer run has taken over {}, or the folder was removed, so this run ends",
       quote(folder_.native()));
}

void Attempt::begin_draft() const {
  remove_folder(draft());  // Of one that was given up.
  if (mkdir(draft().c_str(), 0777) != 0) fail_io("cannot make the folder", draft().native());
}

void Attempt::commit_draft(int64_t checkpoint) const {
  rename_durably(draft(), checkpoint_path(folder_, checkpoint));
}

void Attempt::remove_checkpoint(int64_t checkpoint) const {
  remove_at_once(checkpoint_path(folder_, checkpoint));
}

fs::path Attempt::own_folder() const {
  return folder_ / fmt::format("{}{}-{:08x}", kClaimPrefix, number_, key_);
}

void Attempt::remove_at_once(const fs::path& path) const {
  const fs::path bin = own_folder() / path.filename();
  rename_durably(path, bin);
  // A file that is still open on another machine may stay. The next attempt clears it.
  std::error_code ignored;
  fs::remove_all(bin, ignored);
}

}  // namespace flotilla
