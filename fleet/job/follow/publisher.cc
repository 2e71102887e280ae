#include "flotilla/fleet/job/follow/publisher.h"

#include <algorithm>
#include <chrono>

#include "flotilla/fleet/job/records/resume_point.h"
#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/pserver/snapshot/value_writer.h"
#include "flotilla/runtime/base/log.h"
#include "flotilla/runtime/os/background_thread.h"
#include "flotilla/trainer/checkpoint/positions.h"

namespace flotilla::job {
namespace {

// The key of a version's metadata that says which run of training made it.
constexpr const char* kRunKey = "run";
constexpr std::chrono::milliseconds kPollingPeriod{25};
constexpr MappedFile::Residence kMapped = MappedFile::Residence::kMapped;

// Returns nothing if any link was saved by a run that did not publish.
Chain weights_in(Chain chain) {
  for (proto::ChainLink& link : chain) {
    for (proto::CheckpointPart& part : *link.mutable_parts()) {
      if (!part.has_weights()) return {};
      part = proto::CheckpointPart(part.weights());
    }
  }
  return chain;
}

template <typename Links>
std::set<int64_t> numbers_of_links(const Links& links) {
  std::set<int64_t> numbers;
  for (const proto::ChainLink& link : links) numbers.insert(link.number());
  return numbers;
}

double bytes_of_link(const proto::ChainLink& link) {
  double bytes = 0;
  for (const proto::CheckpointPart& part : link.parts()) bytes += static_cast<double>(part.bytes());
  return bytes;
}

}  // namespace

Publisher::Publisher(Job job, std::vector<RowSample> samples)
    : job_(std::move(job)), output_(job_.output), new_samples_(std::move(samples)) {
  proto::ModelRecord::Manifest::Note& note = *job_.manifest.add_metadata();
  note.set_key(kRunKey);
  note.set_value(hash_in_hex(job_.run));
  thread_ = start_in_background([this](const std::stop_token& stop) { run(stop); });
}

void Publisher::add(RowSample sample) {
  const MutexLock lock(mutex_);
  new_samples_.push_back(std::move(sample));
  if (new_samples_.size() > QualityGate::kLatestSamples) new_samples_.erase(new_samples_.begin());
}

void Publisher::run(const std::stop_token& stop) try {
  take_up_published();
  using Clock = std::chrono::steady_clock;
  const auto interval = std::chrono::duration_cast<Clock::duration>(
      std::chrono::duration<double>(job_.interval_seconds));
  for (Clock::time_point due; !stop.stop_requested(); std::this_thread::sleep_for(kPollingPeriod)) {
    const Clock::time_point now = Clock::now();
    if (now >= due && publish_newest()) due = now + interval - kPollingPeriod;
  }
} catch (...) {
  failure_ = std::current_exception();
  has_failed_ = true;
}

// After a restart, new versions are judged against the one that is being served.
void Publisher::take_up_published() try {
  const std::vector<int64_t> numbers = published_versions_in(output_.published_path());
  if (numbers.empty()) return;
  RecordReader reader(version_path(numbers.front()) / kModelFile);
  note_published(read_manifest(reader));
  const MappedModel model = MappedModel::open(version_path(numbers.front()), kMapped);
  const auto run = model.network.metadata.find(kRunKey);
  if (run == model.network.metadata.end() || run->second != hash_in_hex(job_.run)) return;
  gate_.set_published(trained_model_of(model));
  newest_ = model.values;
  last_number_ = numbers.front();
} catch (const Error& error) {
  if (error.code() != ErrorCode::kBadData) throw;
  log(LogLevel::kWarning, "the newest published version cannot be used: {}", error.what());
}

// Returns false if there is no new checkpoint of this run.
bool Publisher::publish_newest() {
  const std::vector<int64_t> numbers = checkpoints_in(output_.checkpoints_path(), last_number_);
  if (numbers.empty() || !job_.claim.is_current()) return false;
  const int64_t number = last_number_ = numbers.front();
  const std::optional<CheckpointManifest> checkpoint =
      undamaged_manifest(checkpoint_path(output_.checkpoints_path(), number));
  if (!checkpoint) return false;
  const Chain weights = weights_in(checkpoint->chain(number));
  if (weights.empty() ||
      ResumePoint(position_from(checkpoint->trainers.front().head)).state.run() != job_.run)
    return false;
  try {
    publish(number, weights, checkpoint->steps());
  } catch (const Error& error) {
    // A later owner may have removed the version.
    if (!job_.claim.is_current()) return false;
    if (error.code() != ErrorCode::kBadData) throw;
    log(LogLevel::kWarning, "version {} is not published: {}", number, error.what());
    // Without this link, the servers start a new chain.
    remove_folder(version_path(number));
  }
  std::set<int64_t> kept = numbers_of_links(weights);
  for (const auto* links : {&published_links_, &spare_links_})
    kept.insert(links->begin(), links->end());
  if (job_.claim.is_current()) output_.remove_versions(kept, number);
  return true;
}

void Publisher::publish(int64_t number, const Chain& weights, int64_t step) {
  proto::ModelRecord::Manifest manifest = job_.manifest;
  manifest.mutable_links()->Assign(weights.begin(), weights.end());
  const MappedModel model =
      MappedModel::of_version(version_path(number), manifest, kMapped, newest_.get());
  newest_ = model.values;
  {
    const MutexLock lock(mutex_);
    for (RowSample& sample : std::exchange(new_samples_, {})) gate_.add(std::move(sample));
  }
  if (const std::optional<std::string> reason = gate_.reason_to_hold(trained_model_of(model))) {
    log(LogLevel::kWarning, "version {}, of step {}, is held back: {}", number, step, *reason);
    return;
  }
  sync_folder(output_.published_path());
  if (!job_.claim.is_current()) return;
  RecordWriter writer(version_path(number) / kModelFile, PendingFile::Folders::kMustExist);
  write_manifest(manifest, writer);
  writer.commit();
  note_published(manifest);
  log(LogLevel::kInfo, "published version {}, of step {}, {} {} bytes", number, step,
      weights.size() == 1 ? "whole in" : "as a delta of",
      with_commas(bytes_of_link(weights.back())));
}

void Publisher::note_published(const proto::ModelRecord::Manifest& manifest) {
  std::set<int64_t> links = numbers_of_links(manifest.links());
  if (!std::ranges::includes(links, published_links_)) spare_links_ = std::move(published_links_);
  published_links_ = std::move(links);
}

std::filesystem::path Publisher::version_path(int64_t number) const {
  return kVersionNames.path(output_.published_path(), number);
}

}  // namespace flotilla::job
