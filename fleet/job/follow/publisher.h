#pragma once

#include <atomic>
#include <exception>
#include <set>
#include <thread>

#include "flotilla/fleet/job/follow/quality_gate.h"
#include "flotilla/fleet/job/output/lead_claim.h"
#include "flotilla/fleet/job/output/output_folder.h"
#include "flotilla/runtime/base/mutex.h"

namespace flotilla::job {

// Publishes a job's model while it trains, from a thread of trainer 0.
//
// Whoever writes a checkpoint's parts also leaves their weights in the version of that number. Once
// the checkpoint is committed, the publisher verifies and judges that version, and then writes its
// manifest. A version without a manifest is never served, but later ones may be built on it.
class Publisher {
 public:
  struct Job {
    std::filesystem::path output;
    proto::ModelRecord::Manifest manifest;  // It has no links.
    uint64_t run;                           // Only this run's checkpoints are published.
    double interval_seconds;                // The least time between two versions.
    LeadClaim claim;  // Nothing is published or removed once it is not current.
  };

  Publisher(Job job, std::vector<RowSample> samples);

  // Adds rows on which later versions are judged.
  void add(RowSample sample);

  // Throws whatever has ended the publisher's thread. It is quick enough to call at every step.
  void check() const {
    if (has_failed_) std::rethrow_exception(failure_);
  }

 private:
  void run(const std::stop_token& stop);
  void take_up_published();
  bool publish_newest();
  void publish(int64_t number, const Chain& weights, int64_t step);
  void note_published(const proto::ModelRecord::Manifest& manifest);
  std::filesystem::path version_path(int64_t number) const;

  Job job_;
  OutputFolder output_;

  Mutex mutex_;
  std::vector<RowSample> new_samples_ ABSL_GUARDED_BY(mutex_);

  // Only the publisher's thread uses these.
  QualityGate gate_;
  int64_t last_number_ = 0;                     // That of the last checkpoint that was looked at.
  std::shared_ptr<const MappedValues> newest_;  // The last version that was verified.
  std::set<int64_t> published_links_;           // Those of the newest published version,
  std::set<int64_t> spare_links_;               // and of the last that was in another chain.

  std::exception_ptr failure_;
  std::atomic<bool> has_failed_ = false;
  std::jthread thread_;  // It comes last, so that it is joined before the rest is destroyed.
};

}  // namespace flotilla::job
