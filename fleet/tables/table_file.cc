#include "flotilla/fleet/tables/table_file.h"

#include "flotilla/fleet/tables/table_job.h"
#include "flotilla/pserver/snapshot/page_record.h"
#include "flotilla/pserver/snapshot/value_loader.h"
#include "flotilla/runtime/tensor/byte_tensor.h"
#include "flotilla/trainer/saving/newest_file.h"

namespace flotilla {
namespace {

class RenamedTables final : public ValueSource {
 public:
  RenamedTables(const TablesBySavedName& tables, std::string_view client_state)
      : tables_(tables), client_state_(client_state) {}

  Tensor read_dense(const VarDesc& /*var*/) override { return tensor_of_bytes(client_state_); }

  void read_shards(const VarDesc& table, std::span<const int> shards, TableContents contents,
                   const PageConsumer& use) override {
    const HeldVariable& held = tables_.at(table.name);
    held.service->read_shards(held.placed, shards, contents, use);
  }

 private:
  const TablesBySavedName& tables_;
  std::string_view client_state_;
};

// Passes `use` each value's record, and returns the program that declares those values.
Program for_each_saved_record(const std::filesystem::path& folder,
                              const std::function<void(const Record&)>& use) {
  RecordReader reader(folder / kPersistablesFile);
  const Program listing = Program::parse(read_manifest(reader).program());
  for (Record record = reader.next(); !record.head.has_end(); record = reader.next()) {
    expect_value_record(record, reader);
    use(record);
  }
  return listing;
}

}  // namespace

void write_table_file(const std::filesystem::path& folder, const TablesBySavedName& tables,
                      std::string_view client_state) {
  Placement placement = {{client_state_var().name, placed_whole(client_state_var())}};
  for (const auto& [name, held] : tables) {
    VarDesc renamed = held.placed.var;
    renamed.name = name;
    if (!placement.emplace(name, placed_whole(renamed)).second)
      fail_argument("a table cannot be saved as {}", quote(name));
  }
  const std::filesystem::path path = folder / kPersistablesFile;
  proto::ModelRecord::Manifest manifest;
  manifest.set_program(listing_of(placement));
  manifest.set_older_sibling(older_sibling_of(path));
  RecordWriter writer(path);
  write_manifest(std::move(manifest), writer);
  RenamedTables values(tables, client_state);
  write_values({placement, TableContents::kWeights}, values, writer);
  writer.commit();
}

std::string client_state_in(const std::filesystem::path& folder) {
  std::optional<std::string> state;
  for_each_saved_record(folder, [&](const Record& record) {
    if (record.head.dense().name() == client_state_var().name)
      state = bytes_in_tensor(record.tensors.front());
  });
  if (!state)
    fail(ErrorCode::kConfiguration,
         "{} holds the state of a Flotilla program, not a client's tables", quote(folder.native()));
  return *std::move(state);
}

void expect_tables_in(const std::filesystem::path& folder, const TablesBySavedName& tables) {
  const Block saved = for_each_saved_record(folder, [](const Record&) {}).global_block();
  for (const auto& [name, held] : tables) {
    const std::string found = saved.has_var(name) ? describe(saved.var(name).desc()) : "nothing";
    if (found != describe(held.placed.var)) {
      fail_argument("{} has {} as {}, where this job has {}", quote(folder.native()), found,
                    quote(name), describe(held.placed.var));
    }
  }
}

void assign_rows_in(const std::filesystem::path& folder, const TablesBySavedName& tables) {
  for_each_saved_record(folder, [&](const Record& record) {
    const auto table = tables.find(record.head.rows().name());
    if (!record.head.has_rows() || table == tables.end()) return;
    const auto& [service, placed] = table->second;
    const TablePage page = page_in(record);
    check_page(page, placed.var.dtype, placed.var.shape[1]);
    service->assign(placed, {.tensor = {}, .rows = page.rows, .table = {}});
  });
}

}  // namespace flotilla
