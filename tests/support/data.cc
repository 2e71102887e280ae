#include "flotilla/tests/support/data.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <zlib.h>

#include <sstream>

namespace flotilla {

Texts batches_of(Dataset& dataset) {
  Texts batches;
  dataset.for_each_batch([&](const Batch& batch) {
    std::map<std::string, Tensor> sorted(batch.feed.begin(), batch.feed.end());
    Texts parts;
    for (const auto& [name, tensor] : sorted) {
      parts.push_back(tensor.dtype() == kInt64
                          ? fmt::format("{}={}", name, fmt::join(tensor.values<int64_t>(), ","))
                          : fmt::format("{}={}", name, fmt::join(numbers_in(tensor), ",")));
    }
    batches.push_back(fmt::format("{}", fmt::join(parts, " ")));
  });
  return batches;
}

std::string gzipped(const std::string& text) {
  const TempFolder folder;
  gzFile file = gzopen((folder / "packed").c_str(), "wb");
  EXPECT_EQ(gzwrite(file, text.data(), text.size()), text.size());
  EXPECT_EQ(gzclose(file), Z_OK);
  return read_file(folder / "packed");
}

std::string replaced(std::string text, const std::string& old, const std::string& with) {
  EXPECT_THAT(text, HasSubstr(old));
  for (size_t at = text.find(old); at != std::string::npos; at = text.find(old, at + with.size()))
    text.replace(at, old.size(), with);
  return text;
}

Texts lines_in(const std::string& text) {
  Texts lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(line);
  return lines;
}

DataSchema DataTest::schema_of(const std::string& text, const SchemaOptions& options) const {
  return DataSchema::infer(file_of(text), options);
}

Texts DataTest::rows_of(const std::string& text, const DataSchema& schema, bool labelled) const {
  QueueDataset dataset(schema, {.files = file_of(text), .batch_size = 1, .labelled = labelled});
  return batches_of(dataset);
}

Texts DataTest::rows_of(const std::string& text, const SchemaOptions& options) const {
  return rows_of(text, schema_of(text, options));
}

Feed DataTest::feed_of(const std::string& text, const DataSchema& schema) const {
  Feed feed;
  QueueDataset(schema, {.files = file_of(text), .batch_size = 1'000'000})
      .for_each_batch([&](const Batch& batch) { feed = batch.feed; });
  return feed;
}

Feed DataTest::feed_of(const std::string& text, const SchemaOptions& options) const {
  return feed_of(text, schema_of(text, options));
}

}  // namespace flotilla
