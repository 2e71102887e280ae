// A former owner of slice 0 may run on after the slice has moved, and must then write nothing.
#include "flotilla/fleet/job/output/lead_claim.h"

#include "flotilla/fleet/job/follow/file_history.h"
#include "flotilla/fleet/job/output/history.h"
#include "flotilla/fleet/job/output/kept_model.h"
#include "flotilla/fleet/job/output/output_writer.h"
#include "flotilla/fleet/job/train/file_source.h"
#include "flotilla/tests/support/testing.h"

namespace flotilla::job {
namespace {

ReportSubject subject_in(const TempFolder& folder) {
  const std::string rows = folder.write("a.csv", "label,shop\n1,x\n0,y\n");
  return {{{"model", "lr"}}, DataSchema::infer({{rows}}, {.format = "csv"}), {}, {}};
}

TEST(LeadClaim, IsCurrentUntilALaterTermOfItsRunIsClaimed) {
  const TempFolder folder;
  const LeadClaim second(folder.path(), 7, 2);
  EXPECT_TRUE(second.is_current());

  const LeadClaim late_first(folder.path(), 7, 1);
  EXPECT_FALSE(late_first.is_current());
  EXPECT_TRUE(second.is_current());

  const LeadClaim tenth(folder.path(), 7, 10);
  EXPECT_FALSE(second.is_current());
  EXPECT_TRUE(tenth.is_current());

  EXPECT_TRUE(LeadClaim(folder.path(), 8, 1).is_current());
  EXPECT_THAT(names_in_folder(folder.path()), IsEmpty());
}

TEST(LeadClaim, AFormerOwnerTakesNoFile) {
  const TempFolder folder;
  make_folders(folder / "logs");
  TrainOptions options;
  options.output = folder.path();
  options.data.paths = {folder / "logs"};
  options.settle = 0;
  const std::string rows = folder.write("logs/a.csv", "label,shop\n1,x\n0,y\n");
  const DataSchema schema = DataSchema::infer({{rows}}, {.format = "csv"});

  FileSource former(options, schema, {folder.path(), 7, 1}, /*run=*/5, /*done=*/0, false);
  FileSource present(options, schema, {folder.path(), 7, 2}, /*run=*/5, /*done=*/0, false);
  EXPECT_FALSE(former.next());
  EXPECT_EQ(present.next().value_or(FileSource::Next()).name, "a.csv");
  EXPECT_EQ(TakenFiles(folder / "followed.tsv", 5).all().size(), 1);
}

TEST(LeadClaim, AFormerOwnerNeitherCutsNorAddsToTheHistory) {
  const TempFolder folder;
  proto::EpochRecord first;
  first.set_epoch(1);
  FileHistory(folder / "metrics.jsonl", {folder.path(), 7, 2}, 0).add("fresh.csv", first, {});
  FileHistory(folder / "metrics.jsonl", {folder.path(), 7, 1}, 0).add("stale.csv", first, {});
  const std::string history = read_file(folder / "metrics.jsonl");
  EXPECT_THAT(history, HasSubstr("fresh.csv"));
  EXPECT_THAT(history, testing::Not(HasSubstr("stale.csv")));
}

TEST(LeadClaim, AFormerOwnerReplacesNeitherTheReportNorTheEpochs) {
  const TempFolder folder;
  History former(OutputFolder(folder.path()), {folder.path(), 7, 1}, subject_in(folder), 1, 2, {});
  const LeadClaim present(folder.path(), 7, 2);
  const std::vector files = {folder.write("metrics.jsonl", "fresh"),
                             folder.write("report.html", "fresh")};
  former.resume(ResumePoint(), OutputFolder(folder.path()), "");
  former.record_epoch({}, {});
  former.finish({});
  for (const std::string& file : files) EXPECT_EQ(read_file(file), "fresh");
}

TEST(LeadClaim, AFormerOwnerLeavesTheBestModelAlone) {
  for (const bool moves_within_save : {false, true}) {
    const TempFolder folder;
    const OutputFolder draft(folder / "draft");
    const auto keep = [](KeptModel& kept, int64_t epoch, const std::function<void()>& meanwhile) {
      proto::EpochRecord record;
      record.set_epoch(epoch);
      kept.replace(record, [&](const OutputFolder& to) {
        make_folders(to.path());
        meanwhile();
      });
    };
    const auto take_over = [&] {
      KeptModel present(draft, {folder.path(), 7, 2});
      keep(present, 2, [] {});
    };
    KeptModel former(draft, {folder.path(), 7, 1});
    if (!moves_within_save) take_over();
    keep(former, 1, [&] {
      if (moves_within_save) take_over();
    });
    EXPECT_EQ(KeptModel(draft, {}).record().epoch(), 2);
  }
}

TEST(LeadClaim, AFormerOwnerNeitherClearsTheDraftsNorFinishesTheJob) {
  const TempFolder folder;
  const OutputFolder output(folder.path());
  const LeadClaim present(folder.path(), 7, 2);
  make_folders(output.draft(5).path());
  const TrainOptions options;
  const TrainControl control;
  ResumePoint point;
  OutputWriter former({options, control, output, {folder.path(), 7, 1}, point, 1, 2, false, ""},
                      subject_in(folder), {});
  former.finish(/*restarts=*/0);
  EXPECT_TRUE(exists(output.draft(5).path()));
  EXPECT_FALSE(output.holds_a_result());
}

}  // namespace
}  // namespace flotilla::job
