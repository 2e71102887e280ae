#include "flotilla/runtime/program/program_desc.h"
#include "flotilla/runtime/program/value.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"
#include "flotilla/trainer/paddle/export_files.h"
#include "flotilla/trainer/paddle/export_model.h"

namespace flotilla {

std::vector<std::string> export_for_numpy(const InferenceModel& model,
                                          const std::filesystem::path& prefix) {
  ExportFiles files(prefix);
  for (const auto& [name, var] : global_block_of(model.program).vars) {
    if (var.kind == VarKind::kTable) {
      const SparseTable& table = table_in(model.scope, name);
      std::vector<int64_t> ids;
      merge_ids_of(table, ids);
      files.add_array("." + name + ".ids.npy", kInt64, {std::ssize(ids)})
          .write(std::as_bytes(std::span(ids)));
      write_rows(table, ids,
                 files.add_array("." + name + ".vectors.npy", var.dtype,
                                 {std::ssize(ids), table.width()}));
    } else if (var.is_parameter) {
      const Tensor value = model.scope.get(name);
      files.add_array("." + name + ".npy", value.dtype(), value.shape()).write(bytes_of(value));
    }
  }
  return files.commit();
}

}  // namespace flotilla
