#include "flotilla/trainer/data/files/input_files.h"

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

TEST(InputFiles, APathIsAFileAGlobOrAFolder) {
  const TempFolder folder;
  for (const char* name : {"d/part-2", "d/part-1", "d/_SUCCESS", "d/.crc", "d/day=1/x", "odd[1]"})
    folder.write(name, name);
  EXPECT_THAT(expand_paths({{folder / "d"}}).paths,
              ElementsAre(folder / "d/day=1/x", folder / "d/part-1", folder / "d/part-2"));
  EXPECT_THAT(expand_paths({{folder / "d/part-?", folder / "odd[1]"}}).paths,
              ElementsAre(folder / "d/part-1", folder / "d/part-2", folder / "odd[1]"));
  EXPECT_FAILS(kConfiguration, "there is no file at", expand_paths({{folder / "d/*.csv"}}));
  EXPECT_FAILS(kConfiguration, "given twice", list_files({{folder / "d", folder / "d/./part-1"}}));
  EXPECT_FAILS(kConfiguration, "not a regular file", list_files({{"-"}}));
  EXPECT_FAILS(kConfiguration, "give a pipe command", list_files({{"s3://bucket/key"}}));
}

TEST(InputFiles, TheFingerprintFollowsTheContentsAndNotTheNames) {
  const TempFolder folder;
  std::string text(300'000, 'a');
  const uint64_t original = fingerprint_of({{folder.write("a", text)}});
  EXPECT_EQ(fingerprint_of({{folder.write("b", text)}}), original);
  text[200'000] = 'b';
  EXPECT_NE(fingerprint_of({{folder.write("a", text)}}), original);
}

}  // namespace
}  // namespace flotilla
