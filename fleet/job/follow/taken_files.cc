#include "flotilla/fleet/job/follow/taken_files.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_split.h>
#include <fcntl.h>

#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/text.h"

namespace flotilla::job {
namespace {

std::optional<TakenFile> taken_file_in(const std::string& line) {
  const std::vector<std::string> cells = absl::StrSplit(line, '\t');
  if (cells.size() != 4) return std::nullopt;
  const std::optional<int64_t> size = parse_number<int64_t>(cells[0]);
  const std::optional<int64_t> modified = parse_number<int64_t>(cells[1]);
  const std::optional<uint64_t> hash = parse_number<uint64_t>(cells[2]);
  std::string name;
  if (!size || !modified || !hash || !absl::CUnescape(cells[3], &name)) return std::nullopt;
  return TakenFile{std::move(name), *size, *modified, *hash};
}

}  // namespace

TakenFiles::TakenFiles(std::filesystem::path path, uint64_t run) : path_(std::move(path)) {
  const std::string head = fmt::format("# run {}\n", hash_in_hex(run));
  const File file(path_, O_RDONLY | O_CREAT);
  std::string stored(file.size(), '\0');
  file.read_at(0, std::as_writable_bytes(std::span(stored)));
  std::string text = stored.starts_with(head) ? stored : head;
  // A crash may have cut the last line short, and its file was then not yet trained on.
  text.resize(text.rfind('\n') + 1);
  const std::vector<std::string> lines =
      absl::StrSplit(text.substr(head.size()), '\n', absl::SkipEmpty());
  for (const std::string& line : lines) {
    std::optional<TakenFile> taken = taken_file_in(line);
    if (!taken) {
      fail(ErrorCode::kBadData, "{} is damaged in line {}, so it is not known which files are done",
           quote(path_.native()), files_.size() + 2);
    }
    files_.push_back(std::move(*taken));
  }
  // A sound list is not replaced, since a later owner of slice 0 may be adding to it already.
  file.sync();
  if (text != stored) write_whole_file(path_, text);
}

void TakenFiles::add(const TakenFile& file) {
  const std::string line = fmt::format("{}\t{}\t{}\t{}\n", file.size, file.modified, file.hash,
                                       absl::Utf8SafeCEscape(file.name));
  const File list(path_, O_WRONLY | O_APPEND);
  list.write(std::as_bytes(std::span(line)));
  list.sync();
  files_.push_back(file);
}

}  // namespace flotilla::job
