// Describes saved files. It verifies every record, and holds only one in memory at a time.
#include "flotilla/fleet/job/records/schema_text.h"
#include "flotilla/fleet/job/records/text.h"
#include "flotilla/fleet/tools.h"
#include "flotilla/pserver/checkpoint/files.h"
#include "flotilla/pserver/snapshot/page_record.h"
#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/data/files/input_files.h"
#include "flotilla/trainer/data/formats/file_format.h"
#include "flotilla/trainer/paddle/import_model.h"
#include "flotilla/trainer/paddle/table_shards.h"
#include "flotilla/trainer/predictor.h"
#include "flotilla/trainer/saving/model_folder.h"

namespace flotilla::job {
namespace {

namespace fs = std::filesystem;

struct Contents {
  int64_t rows = 0;
  int64_t bytes = 0;
  int64_t pending = 0;
  Names states = {};
  RowEncoding encoding = RowEncoding::kPlain;
};

std::string size_text(double bytes) {
  if (bytes < 1024) return fmt::format("{:.0f} B", bytes);
  return bytes < 1 << 20 ? fmt::format("{:.1f} KiB", bytes / 1024)
                         : fmt::format("{:.1f} MiB", bytes / (1 << 20));
}

// An id is listed once for each generation that has it, and with a count of 0 once it has a row.
int64_t count_pending(const Tensor& list) {
  expect_tensor(list, kInt64, {kUnknownDim, PendingIds::kListColumns},
                "the ids that wait for a row");
  IdIndex ids;
  for (auto rest = list.values<int64_t>(); !rest.empty();
       rest = rest.subspan(PendingIds::kListColumns)) {
    if (rest[1] != 0) ids.insert(rest[0]);
  }
  return std::ssize(ids);
}

void add_contents(RecordReader& reader, std::map<std::string, Contents>& variables) {
  for (Record record = reader.next(); !record.head.has_end(); record = reader.next()) {
    expect_value_record(record, reader);
    Contents& contents =
        variables[record.head.has_dense() ? record.head.dense().name() : record.head.rows().name()];
    for (const Tensor& tensor : record.tensors) contents.bytes += std::ssize(bytes_of(tensor));
    if (record.head.has_dense()) continue;
    const TablePage page = page_in(record);
    contents.encoding = row_format_of(record).encoding;
    contents.rows += page.rows.ids.size();
    contents.states.assign(record.head.rows().states().begin(), record.head.rows().states().end());
    if (page.pending.defined()) contents.pending += count_pending(page.pending);
  }
}

std::string describe_table(const VarDesc& var, const Contents& contents) {
  std::string text = fmt::format("{} rows of {} {}", with_commas(contents.rows), var.shape.back(),
                                 dtype_name(var.dtype));
  if (contents.encoding != RowEncoding::kPlain)
    text += contents.encoding == RowEncoding::kInt8 ? ", stored as int8" : ", stored as float16";
  if (!contents.states.empty()) text += ", with " + printable(join(contents.states, " and "));
  if (contents.pending != 0)
    text += fmt::format(", {} waiting for a row", with_commas(contents.pending));
  for (const char* limit : {"min_count", "probability", "max_rows"}) {
    if (var.attrs.contains(limit))
      text += fmt::format(", {} {}", limit, attr<double>({.attrs = var.attrs}, limit));
  }
  return text;
}

std::string section(const char* title,
                    const std::vector<std::pair<std::string, std::string>>& lines) {
  size_t width = 0;
  for (const auto& [name, text] : lines)
    width = std::max(width, std::min<size_t>(printable(name).size(), 40));
  std::string all = lines.empty() ? "" : fmt::format("\n{}\n", title);
  for (const auto& [name, text] : lines)
    all += fmt::format("  {:<{}}  {}\n", printable(name), width, text);
  return all;
}

std::string describe_variables(const Program& program, std::map<std::string, Contents>& contents) {
  std::vector<std::pair<std::string, std::string>> tables;
  std::vector<std::pair<std::string, std::string>> dense;
  for (const auto& [name, var] : global_block_of(program).vars) {
    if (!var.persistable) continue;
    const bool is_table = var.kind == VarKind::kTable;
    (is_table ? tables : dense)
        .emplace_back(
            name,
            fmt::format("{}, {}", is_table ? describe_table(var, contents[name]) : describe(var),
                        size_text(contents[name].bytes)));
  }
  return section("Tables", tables) + section("Dense variables", dense);
}

// What the files of one link of a chain hold.
struct LinkContents {
  std::map<std::string, Contents> variables;
  double bytes = 0;
};

// Many checkpoints may share a link, which is read only once.
using KnownLinks = std::map<std::pair<fs::path, std::string>, LinkContents>;

LinkContents& read_link(const fs::path& folder, const proto::ChainLink& link, KnownLinks& known) {
  std::string parts;
  for (const proto::CheckpointPart& part : link.parts()) parts += hash_in_hex(part.checksum());
  const auto [entry, is_new] = known.try_emplace({folder, parts});
  for (int index = 0; is_new && index < link.parts_size(); ++index) {
    RecordReader reader = open_chain_file(part_path(folder, index));
    add_contents(reader, entry->second.variables);
    reader.expect_to_be(link.parts(index));
    entry->second.bytes += static_cast<double>(link.parts(index).bytes());
  }
  return entry->second;
}

// Verifies all the links, and returns what the last one holds.
LinkContents& read_chain(const std::vector<fs::path>& folders, const Chain& chain,
                         KnownLinks& known) {
  for (size_t i = 0; i + 1 < chain.size(); ++i) read_link(folders[i], chain[i], known);
  return read_link(folders.back(), chain.back(), known);
}

std::string delta_text(const std::vector<fs::path>& folders) {
  if (folders.size() < 2) return "";
  return fmt::format(", with only what has changed since {}",
                     printable(folders[folders.size() - 2].filename().native()));
}

std::string describe_checkpoint(const fs::path& path, KnownLinks& known) {
  const CheckpointManifest manifest = read_checkpoint_manifest(path);
  const std::vector<fs::path> links = link_paths(path, manifest.head);
  auto& [contents, bytes] = read_chain(links, manifest.chain(0), known);
  std::vector<std::pair<std::string, std::string>> trainers;
  trainers.reserve(manifest.trainers.size());
  for (const SavedPosition& trainer : manifest.trainers) {
    trainers.emplace_back(std::to_string(trainers.size()),
                          fmt::format("epochs finished: {}; rows of the next: {}",
                                      trainer.head.epoch(), trainer.head.rows()));
  }
  return fmt::format("{}: a checkpoint of step {}, {}{}\n", printable(path.native()),
                     manifest.steps(), size_text(bytes), delta_text(links)) +
         section("Trainers", trainers) +
         describe_variables(Program::parse(manifest.head.program()), contents);
}

// Describes the newest checkpoint in full. The others are verified, and get one line each.
std::string describe_checkpoints(const fs::path& folder) {
  std::string text;
  Names earlier;
  KnownLinks known;
  for (const int64_t number : checkpoints_in(folder)) {
    const std::string whole = describe_checkpoint(checkpoint_path(folder, number), known);
    if (text.empty()) {
      text = whole;
    } else {
      earlier.push_back(whole.substr(0, whole.find('\n') + 1));
    }
  }
  return earlier.empty() ? text : text + "\n" + join(earlier, "");
}

std::string describe_file(const fs::path& path) {
  RecordReader reader(path);
  const proto::ModelRecord::Manifest manifest = read_manifest(reader);
  const Program program = Program::parse(manifest.program());
  std::map<std::string, Contents> contents;
  add_contents(reader, contents);
  auto bytes = static_cast<double>(file_size(path));
  std::vector<fs::path> links;
  for (const proto::ChainLink& link : manifest.links())
    links.push_back(version_link_path(absolute(path).parent_path(), link));
  if (KnownLinks known; !links.empty()) {
    const LinkContents& own =
        read_chain(links, {manifest.links().begin(), manifest.links().end()}, known);
    contents = own.variables;
    bytes += own.bytes;
  }
  const bool is_model = !manifest.fetch_names().empty();
  std::string text =
      fmt::format("{}: {}, {}{}\n", printable(path.native()),
                  is_model ? "a model" : "training state", size_text(bytes), delta_text(links));
  for (const auto& note : manifest.metadata()) {
    if (note.key() == kSchemaKey)
      text += section("Columns", describe_columns(DataSchema::parse(note.value())));
  }
  text += describe_variables(program, contents);
  return is_model ? text + "\nProgram\n" + program.to_string() : text;
}

std::string describe_paddle_model(const paddle::SavedFiles& files) {
  const InferenceModel model = paddle::import_model(files);
  const BlockDesc& block = global_block_of(model.program);
  std::map<std::string, Contents> contents;
  for (const auto& [name, var] : block.vars) {
    if (!var.persistable) continue;
    const int64_t rows = var.kind == VarKind::kTable ? model.scope.table_size(name) : var.shape[0];
    contents[name] = {
        rows, rows * element_count(var.shape, 1) * static_cast<int64_t>(element_size(var.dtype))};
  }
  const auto listing = [&](const Names& names) {
    std::vector<std::pair<std::string, std::string>> lines;
    lines.reserve(names.size());
    for (const std::string& name : names) lines.emplace_back(name, describe(var_in(block, name)));
    return lines;
  };
  return fmt::format("{}: a model of Paddle's\n", printable(files.program_path().native())) +
         section("Inputs, in the order of their slots", listing(model.feed_names)) +
         section("Outputs", listing(names_of(model.targets))) +
         describe_variables(model.program, contents) + "\nProgram, as converted\n" +
         model.program.to_string();
}

std::string describe_paddle_parameters(const paddle::SavedFiles& files, const fs::path& path) {
  std::vector<std::pair<std::string, std::string>> tensors;
  for (const auto& [name, stored] : files.list_parameters())
    tensors.emplace_back(name, describe(VarDesc{.dtype = stored.dtype, .shape = stored.shape}));
  std::vector<std::pair<std::string, std::string>> tables;
  for (const fs::path& folder : files.table_folders()) {
    const size_t shards = paddle::TableShards::files_in(folder).size();
    tables.emplace_back(
        folder, shards == 0
                    ? "dense values with no names"
                    : fmt::format("{} rows in {} shards",
                                  with_commas(paddle::TableShards(folder).row_count()), shards));
  }
  return fmt::format("{}: parameters of Paddle's\n", printable(path.native())) +
         section("Tables", tables) + section("Dense variables", tensors);
}

// A folder or a glob is taken for data only if its files' names say a format.
bool is_data(const fs::path& path) {
  if (paddle::SavedFiles::find(path)) return false;
  if (is_regular_file(path)) return path.extension() != ".flotilla" && !is_record_file(path);
  for (const char* name : {"job.json", "checkpoints", kModelFile, kPersistablesFile}) {
    if (exists(path / name)) return false;
  }
  try {
    const DataFiles files = expand_paths({{path}});
    const auto is_named = [](const std::string& file) { return !format_named_by(file).empty(); };
    return std::ranges::any_of(files.paths, is_named);
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::string inspect(const std::string& path) {
  if (is_data(path)) return inspect_data({{path}});
  const fs::path given = path;
  std::vector<std::string> parts;
  const fs::path folder = is_regular_file(given) ? absolute(given).parent_path() : given;
  if (KnownLinks known; exists(folder / kManifestFile) ||
                        (exists(part_path(folder, 0)) && !exists(folder / kModelFile)))
    return describe_checkpoint(folder, known);
  for (const fs::path& inside : {given / "checkpoints", given}) {
    if (is_directory(inside) && !checkpoints_in(inside).empty())
      parts.push_back(describe_checkpoints(inside));
  }
  for (const fs::path& file :
       {given, given / kPersistablesFile, given / "state" / kPersistablesFile, given / kModelFile,
        given / "model" / kModelFile}) {
    if (is_regular_file(file) && (file != given || !paddle::SavedFiles::find(given)))
      parts.push_back(describe_file(file));
  }
  for (const fs::path& inside : {given / kPublishedFolder, given}) {
    const std::vector<int64_t> versions =
        is_directory(inside) ? published_versions_in(inside) : std::vector<int64_t>();
    if (!versions.empty())
      parts.push_back(describe_file(kVersionNames.path(inside, versions.front()) / kModelFile));
  }
  if (const auto files = parts.empty() ? paddle::SavedFiles::find(given) : std::nullopt) {
    parts.push_back(files->program_path().empty() ? describe_paddle_parameters(*files, given)
                                                  : describe_paddle_model(*files));
  }
  if (parts.empty())
    fail(ErrorCode::kConfiguration, "{} holds no model, checkpoint or training state{}",
         quote(path),
         exists(given) ? "; if it holds data, give its --format" : ", and does not exist");
  return join(parts, "\n");
}

}  // namespace flotilla::job
