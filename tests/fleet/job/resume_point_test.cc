#include "flotilla/fleet/job/records/resume_point.h"

#include "flotilla/fleet/job/records/records.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

// Trainer 0's state in version 1, with every note set.
constexpr const char* kVersion1State = R"({"loss_sum":3.5,"seconds":0.25,"notes":{
  "restarts":2,"is_last":true,"bad_rows":7,
  "totals":{"examples":48.0,"loss_sum":20.5,"seconds":1.5},
  "trained":{"loss":0.5,"trainers":[{"rows":12,"seconds":0.75},{"rows":11,"seconds":0.5}]},
  "previous":{"loss":0.625,"eval":{"rows":9,"auc":null,"log_loss":0.75,"bad_rows":1},
              "tables":{"embedding":8,"weights":6},"epoch":2},
  "best":{"loss":0.875,"eval":{"rows":9,"rmse":1.5,"mae":1.25,"bad_rows":0},
          "tables":{"weights":5},"epoch":1}}})";

TEST(ResumePoint, MigratesEveryNoteOfVersion1AndWritesItBackAsAMessage) {
  const Position written = job::ResumePoint(Position{2, 12, kVersion1State}).position();
  EXPECT_FALSE(written.state.starts_with('{'));

  const job::ResumePoint point(written);
  EXPECT_TRUE(point.is_resumed);
  EXPECT_EQ(point.finished_epochs, 2);
  EXPECT_EQ(point.rows, 12);
  const proto::ResumeState& state = point.state;
  EXPECT_EQ(state.loss_sum(), 3.5);
  EXPECT_EQ(state.seconds(), 0.25);
  EXPECT_EQ(state.restarts(), 2);
  EXPECT_EQ(state.bad_rows(), 7);
  EXPECT_TRUE(state.is_last());
  EXPECT_EQ(state.totals().examples(), 48);
  EXPECT_EQ(state.totals().loss_sum(), 20.5);
  EXPECT_EQ(state.totals().seconds(), 1.5);
  job::Json notes = job::Json::parse(kVersion1State)["notes"];
  EXPECT_EQ(state.trained().loss(), 0.5);
  EXPECT_EQ(job::epoch_json(state.trained())["trainers"].dump(),
            notes["trained"]["trainers"].dump());
  // The metrics that version 1 did not have are unknown.
  for (const char* key :
       {"constant_log_loss", "normalized_entropy", "predicted_over_observed", "pr_auc"})
    notes["previous"]["eval"][key] = nullptr;
  notes["best"]["eval"]["constant_rmse"] = nullptr;
  using Unordered = nlohmann::json;
  EXPECT_EQ(Unordered(job::epoch_json(state.previous())), Unordered(notes["previous"]));
  EXPECT_EQ(Unordered(job::epoch_json(state.best())), Unordered(notes["best"]));
}

TEST(ResumePoint, NullNotesOfVersion1StayUnset) {
  const job::ResumePoint point(
      Position{1, 0, R"({"loss_sum":2.5,"seconds":0,"notes":{"restarts":0,"trained":null}})"});
  EXPECT_FALSE(point.state.has_trained());
  EXPECT_FALSE(point.state.has_best());
  EXPECT_EQ(point.state.loss_sum(), 2.5);
}

TEST(ResumePoint, APositionAtTheVeryStartCountsAsResumed) {
  EXPECT_FALSE(job::ResumePoint().is_resumed);
  EXPECT_TRUE(job::ResumePoint(job::ResumePoint().position()).is_resumed);
}

TEST(ResumePoint, RefusesAStateThatItCannotRead) {
  for (const char* state : {"{", "{}", "\xff\xff", "\x08\x03"})
    EXPECT_FAILS(kBadData, "resume state", job::ResumePoint(Position{0, 0, state}).position());
}

}  // namespace
}  // namespace flotilla
