#include <algorithm>
#include <random>

#include "flotilla/tests/support/testing.h"
#include "flotilla/trainer/data/shared_lines.h"
#include "flotilla/trainer/data/streamed_lines.h"

namespace flotilla {
namespace {

using Lines = std::vector<std::string>;

// Each as "<where>: <text>". Empty lines are left out.
Lines drain(LineSource&& source) {
  Lines lines;
  while (const std::optional<std::string_view> line = source.next()) {
    if (!line->empty()) lines.push_back(source.where() + ": " + std::string(*line));
  }
  return lines;
}

RowIndex index_of(const std::string& path, uint64_t block_bytes = 4096) {
  return {list_files({path}), [](std::string_view) { return true; }, {}, {}, block_bytes};
}

// Writes files of random lines, and returns what reading them should give.
Lines write_files(const TempFolder& folder, std::mt19937& random) {
  Lines expected;
  for (const char* name : {"a", "b", "c"}) {
    const std::string ending = Lines{"\n", "\r\n", "\r"}[random() % 3];
    std::string text;
    for (uint32_t number = 1, count = random() % 12; number <= count; ++number) {
      const std::string line(random() % 3 == 0 ? 0 : random() % 40,
                             static_cast<char>('a' + number));
      if (!line.empty())
        expected.push_back(fmt::format("{}, line {}: {}", folder / name, number, line));
      text += line;
      if (number < count || random() % 2 == 0) text += ending;
    }
    folder.write(name, text);
  }
  return expected;
}

TEST(Lines, TheSharesHoldEachLineOnceAndKnowItsNumber) {
  const TempFolder folder;
  for (int seed = 0; seed < 150; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const Lines expected = write_files(folder, random);
    ASSERT_EQ(drain(StreamedLines(expand_paths({folder.path()}))), expected);

    const RowIndex rows = index_of(folder.path(), 1 + random() % (seed % 2 == 0 ? 3 : 60));
    const int count = 1 + static_cast<int>(random() % 7);
    Lines in_order;
    Lines shuffled;
    for (int index = 0; index < count; ++index) {
      std::ranges::copy(drain(SharedLines(rows, {index, count}, std::nullopt)),
                        std::back_inserter(in_order));
      std::ranges::copy(drain(SharedLines(rows, {index, count}, Random(seed))),
                        std::back_inserter(shuffled));
    }
    ASSERT_EQ(in_order, expected);
    ASSERT_THAT(shuffled, ::testing::UnorderedElementsAreArray(expected));
  }
}

TEST(Lines, TheOrderFollowsTheSeed) {
  const TempFolder folder;
  const RowIndex files = index_of(folder.write("f", "1\n2\n3\n4\n5\n6\n7\n8\n9\n"));
  const Lines first = drain(SharedLines(files, {}, Random(1)));
  EXPECT_EQ(drain(SharedLines(files, {}, Random(1))), first);
  EXPECT_NE(drain(SharedLines(files, {}, Random(2))), first);
}

TEST(Lines, AFileThatChangesIsAnError) {
  const TempFolder folder;
  const RowIndex rows = index_of(folder.write("f", "1\n2\n"));
  folder.write("f", "123\n");
  EXPECT_FAILS(kBadData, "changed while", drain(SharedLines(rows, {}, std::nullopt)));
  folder.write("f", "1\n");
  EXPECT_FAILS(kBadData, "shrank while", drain(SharedLines(rows, {}, std::nullopt)));
}

TEST(Lines, WhatIsNotLinesOfTextIsRefused) {
  const TempFolder folder;
  const std::string wide = folder.write("wide", std::string("1\0 \0", 4));
  const std::string endless = folder.write("endless", std::string(kLongestLine + 1, 'x'));
  EXPECT_FAILS(kBadData, "UTF-16", drain(StreamedLines({wide})));
  EXPECT_FAILS(kBadData, "UTF-16", index_of(wide));
  EXPECT_FAILS(kBadData, "16 MiB", drain(StreamedLines({endless})));
  EXPECT_FAILS(kBadData, "16 MiB", index_of(endless));
}

TEST(InputFiles, APathIsAFileAGlobOrAFolder) {
  const TempFolder folder;
  for (const char* name : {"d/part-2", "d/part-1", "d/_SUCCESS", "d/.crc", "d/day=1/x", "odd[1]"})
    folder.write(name, name);
  EXPECT_THAT(expand_paths({folder / "d"}),
              ElementsAre(folder / "d/day=1/x", folder / "d/part-1", folder / "d/part-2"));
  EXPECT_THAT(expand_paths({folder / "d/part-?", folder / "odd[1]"}),
              ElementsAre(folder / "d/part-1", folder / "d/part-2", folder / "odd[1]"));
  EXPECT_FAILS(kConfiguration, "there is no file at", expand_paths({folder / "d/*.csv"}));
  EXPECT_FAILS(kConfiguration, "given twice", list_files({folder / "d", folder / "d/./part-1"}));
  EXPECT_FAILS(kConfiguration, "not a regular file", list_files({"-"}));
}

TEST(InputFiles, TheFingerprintFollowsTheContentsAndNotTheNames) {
  const TempFolder folder;
  std::string text(300'000, 'a');
  const uint64_t original = fingerprint_of(list_files({folder.write("a", text)}));
  EXPECT_EQ(fingerprint_of(list_files({folder.write("b", text)})), original);
  text[200'000] = 'b';
  EXPECT_NE(fingerprint_of(list_files({folder.write("a", text)})), original);
}

}  // namespace
}  // namespace flotilla
