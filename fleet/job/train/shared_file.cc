#include "flotilla/fleet/job/train/shared_file.h"

#include "flotilla/fleet/job/train/follow_plan.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/trainer/data/files/file_listing.h"
#include "flotilla/trainer/data/files/input_files.h"

namespace flotilla::job {
namespace {

// Returns nothing if the file cannot be read under that name.
std::optional<uint64_t> fingerprint_now(const TrainOptions& options, const std::string& name) try {
  return quick_fingerprint_of(followed_files(options, {name}));
} catch (const Error&) {
  return std::nullopt;
}

std::optional<uint64_t> output_hash_of(const DataFiles& checked) {
  return checked.listing->versions().hash_of(checked.paths.front());
}

}  // namespace

SharedFile describe_shared_file(const TrainOptions& options, const std::string& name,
                                const DataFiles& checked) {
  SharedFile file;
  file.set_name(name);
  file.set_fingerprint(fingerprint_now(options, name).value_or(0));
  if (const std::optional<uint64_t> hash = output_hash_of(checked)) file.set_output_hash(*hash);
  return file;
}

DataFiles open_shared_file(const TrainOptions& options, const SharedFile& file,
                           const DataFiles& checked) {
  DataFiles files = followed_files(options, {file.name()});
  if (!file.has_output_hash()) return files;
  if (checked.paths == files.paths && output_hash_of(checked) == file.output_hash()) return checked;
  files.listing->versions().expect_hash(files.paths.front(), file.output_hash(), /*is_piped=*/true);
  return files;
}

void expect_same_file(const TrainOptions& options, const SharedFile& file) {
  if (fingerprint_now(options, file.name()) == file.fingerprint()) return;
  fail(ErrorCode::kPeerLost,
       "{} has been moved or changed while it was being trained on, or this machine cannot read "
       "it, so the job must restart",
       quote(file.name()));
}

void expect_same_output(const SharedFile& file, const DataFiles& opened) {
  if (!opened.listing || !opened.listing->versions().has_refused_a_hash()) return;
  fail(ErrorCode::kPeerLost,
       "the pipe command gave other rows for {} when it was run again, so the job must restart",
       quote(file.name()));
}

}  // namespace flotilla::job
