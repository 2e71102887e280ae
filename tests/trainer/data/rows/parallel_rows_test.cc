#include "flotilla/trainer/data/rows/parallel_rows.h"

#include <algorithm>
#include <set>

#include "flotilla/tests/support/testing.h"

namespace flotilla {
namespace {

constexpr int kMembers = 4;

// Gives long rows that spell their own numbers, and then ends or throws.
class NumberedRows : public RowCursor {
 public:
  NumberedRows(int64_t count, bool ends_badly) : count_(count), ends_badly_(ends_badly) {}

  std::optional<RowText> next() override {
    if (line_ == count_ && ends_badly_) fail(ErrorCode::kBadData, "the file is cut short");
    if (line_ == count_) return std::nullopt;
    text_ = fmt::format("{:<2000}", ++line_);
    return RowText{text_, line_};
  }
  FileIndex finish() override { return {line_}; }

 private:
  int64_t count_;
  bool ends_badly_;
  int64_t line_ = 0;
  std::string text_;
};

TEST(ParallelRows, EachRowIsUsedOnceAndInOrderByItsMember) {
  NumberedRows rows(2000, /*ends_badly=*/false);
  ThreadTeam team(kMembers);
  std::vector<std::vector<int64_t>> used(kMembers);
  use_rows_in_parallel(rows, team, kMembers, [&](int member, const RowText& row) {
    EXPECT_EQ(row.text, fmt::format("{:<2000}", row.line));
    used[member].push_back(row.line);
  });
  std::set<int64_t> all;
  size_t count = 0;
  for (const std::vector<int64_t>& lines : used) {
    EXPECT_TRUE(std::ranges::is_sorted(lines));
    all.insert(lines.begin(), lines.end());
    count += lines.size();
  }
  EXPECT_EQ(all.size(), 2000);
  EXPECT_EQ(count, 2000);
}

TEST(ParallelRows, TheEarliestFailureIsThrown) {
  ThreadTeam team(kMembers);
  const auto fail_from = [&](int64_t first_bad) {
    NumberedRows rows(2000, /*ends_badly=*/true);
    use_rows_in_parallel(rows, team, kMembers, [&](int /*member*/, const RowText& row) {
      if (row.line >= first_bad) fail(ErrorCode::kBadData, "row {} is bad", row.line);
    });
  };
  for (int64_t row = 1; row <= 2000; row += 131)
    EXPECT_FAILS(kBadData, fmt::format("row {} is", row), fail_from(row));
  EXPECT_FAILS(kBadData, "row 2000 is", fail_from(2000));
  EXPECT_FAILS(kBadData, "cut short", fail_from(2001));
}

}  // namespace
}  // namespace flotilla
