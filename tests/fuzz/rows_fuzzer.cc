// The parsers of text. An input's first byte picks the options, and the rest is the file.
#include "flotilla/flotilla.h"
#include "flotilla/tests/fuzz/harness.h"
#include "flotilla/trainer/data/schema/cell_values.h"

namespace flotilla::fuzz {
namespace {

struct Sample {
  SchemaOptions options;
  std::string text;
};

constexpr const char* kMultiSlotRows = "2 7 8 1 1\n1 9 1 0\n";

const std::vector<Sample>& samples() {
  static const std::vector<Sample> all = {
      {{.dense = {"n*"}, .multi_valued = {"m*"}},
       "label,n,m,c\r\n1,2.5,a|b,\"x,\"\"y\"\r\n0,,,z\r\n"},
      {{.format = "tsv", .loss = Loss::kSoftmax}, "label\tc\ncat\t1\ndog\t2\n"},
      {{.label = "c0", .loss = Loss::kSquared, .layout = {.no_header = true}}, "3.5;a\n1;b\n"},
      {{.dense = {"n"}}, "label::n::m\n1::[1 2]::['a', \"\\u00e9\"]\n0::(2,[1],[3])::{a,b}\n"},
      {{.dense = {"n"}},
       "\"label\" \"n\" \"c\"\n\"1\"  1  4\u00a0887 \"a\\\"\"\n\"2\" 0 2024-03-01 "
       "2024-03-01T01:02:03Z\n"},
      {{.format = "jsonl"},
       R"({"label":1,"n":0.5,"u":{"c":"\u00e9","m":[1,{"x":null}]},"v":[0.5,2]})"
       "\n"
       R"({"label":true,"n":NaN,"v":[1e3,4]})"},
      {{.format = "criteo"}, "1\t5" + std::string(13, '\t') + "a1" + std::string(25, '\t') + "\n"},
      {{.format = "libsvm"}, "+1 qid:1 3:0.5 9:1e3 # note\n-1 4:1\n"},
      {{.format = "slot"}, "click:1 dense_feature:0.5 1:33 2:44\nclick:0 dense_feature:1 1:34\n"},
      {{.format = "multislot", .label = "1", .layout = {.columns = {"0", "1"}}}, kMultiSlotRows},
      {{.format = "multislot", .slots_file = scratch() / "input"},
       R"(name: "MultiSlotDataFeed" multi_slot_desc {
            slots { name: "words" type: "uint64" is_dense: false is_used: true }
            slots { name: "label" type: "uint64" is_dense: true is_used: true shape: 1 } })"}};
  return all;
}

// Trainers send each other such rows.
void unpack_as_a_tables_row(std::string_view bytes) {
  constexpr int kColumns = 300;
  std::vector<Cell> cells;
  try {
    unpack_row(bytes, kColumns, cells);
  } catch (const Error&) {
    return;
  }
  std::vector<std::string> texts(kColumns);
  for (const Cell& cell : cells) texts[cell.column] += text_of(cell);
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs;
  for (const Sample& sample : samples())
    inputs.push_back(static_cast<char>(inputs.size()) + sample.text);
  return inputs;
}

void try_input(std::string_view input) {
  if (input.empty()) return;
  unpack_as_a_tables_row(input.substr(1));
  const SchemaOptions& options =
      samples()[static_cast<uint8_t>(input[0]) % samples().size()].options;
  write_whole(scratch() / "input", input.substr(1));
  const bool is_description = !options.slots_file.empty();
  if (is_description) write_whole(scratch() / "rows", kMultiSlotRows);
  const DataFiles files{{scratch() / (is_description ? "rows" : "input")}};
  const DataSchema schema = DataSchema::parse(DataSchema::infer(files, options).serialize());
  for (const bool labelled : {true, false}) {
    QueueDataset dataset(schema, {files, /*batch_size=*/3, /*seed=*/0, /*shuffle_buffer=*/1,
                                  /*max_bad_rows=*/99, labelled});
    dataset.for_each_batch([](const Batch&) {});
  }
}

}  // namespace flotilla::fuzz
