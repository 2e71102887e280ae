#include "flotilla/fleet/job/train/file_source.h"

#include "flotilla/fleet/job/train/follow_plan.h"
#include "flotilla/runtime/base/fail.h"
#include "flotilla/runtime/base/log.h"

namespace flotilla::job {

FileSource::FileSource(const TrainOptions& options, const DataSchema& schema, LeadClaim claim,
                       uint64_t run, int64_t done, bool has_begun_next)
    : options_(options),
      schema_(schema),
      claim_(std::move(claim)),
      drift_(SchemaAccess::of(schema), options.allow_drift, !options.data.pipe_command.empty()),
      taken_(OutputFolder(options.output).taken_files_path(), run),
      new_files_(options.data.paths.front(), options.settle),
      given_(done),
      has_begun_next_(has_begun_next) {
  drift_.allow_any_numbers();
  if (taken_.all().size() < given_) {
    fail(ErrorCode::kBadData,
         "{} lists {} files, but the checkpoint has finished {}, so it is not known which are done",
         quote(OutputFolder(options.output).taken_files_path().native()), taken_.all().size(),
         done);
  }
  for (const TakenFile& file : std::span(taken_.all()).first(given_)) new_files_.note_taken(file);
}

std::vector<RowSample> FileSource::latest_samples(size_t count, const FileHistory& history) const {
  std::vector<RowSample> samples;
  for (size_t place = given_ - std::min(count, given_); place < given_; ++place) {
    const TakenFile& file = taken_.all()[place];
    const std::optional<double> before = history.loss_before(static_cast<int64_t>(place) + 1);
    if (!before || !new_files_.is_unchanged(file)) continue;
    if (std::optional<Next> good = check_or_leave_out(file))
      samples.emplace_back(std::move(good->sample)).loss_before = before;
  }
  return samples;
}

std::optional<FileSource::Next> FileSource::next() {
  if (given_ < taken_.all().size()) return take_again(taken_.all()[given_++]);
  while (const std::optional<TakenFile> file = new_files_.next()) {
    std::optional<Next> good = check_or_leave_out(*file);
    if (!good) continue;
    if (!claim_.is_current()) break;
    taken_.add(*file);
    new_files_.note_taken(*file);
    ++given_;
    return good;
  }
  return std::nullopt;
}

// The file was taken before a crash, and the checkpoint does not have all of it.
FileSource::Next FileSource::take_again(const TakenFile& file) {
  const bool is_begun = std::exchange(has_begun_next_, false);
  const std::optional<std::string> name = new_files_.present_name_of(file);
  // A file of which the model has nothing may come again as a new one, in the form that it now has.
  if (name || is_begun) new_files_.note_taken(file);
  if (!name) {
    log(LogLevel::kError,
        "{} was removed or changed before a checkpoint had all its rows, so the job goes on "
        "without the rest of its former rows",
        quote(file.name));
    return {};
  }
  return check(*name);
}

FileSource::Next FileSource::check(const std::string& name) const {
  const DataFiles files = followed_files(options_, {name});
  return {name, files, check_and_sample(files, schema_, options_.max_bad_rows, drift_)};
}

// One bad file must not stop the model from learning from the others.
std::optional<FileSource::Next> FileSource::check_or_leave_out(const TakenFile& file) const try {
  return check(file.name);
} catch (const Error& error) {
  if (error.code() == ErrorCode::kCancelled || error.code() == ErrorCode::kPeerLost) throw;
  log(LogLevel::kError, "{} is left out until it changes: {}", quote(file.name), error.what());
  return std::nullopt;
}

}  // namespace flotilla::job
