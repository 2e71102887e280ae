#include "flotilla/trainer/inference_model.h"

#include <algorithm>
#include <cmath>

#include "flotilla/runtime/defaults.h"
#include "flotilla/runtime/hash.h"
#include "flotilla/runtime/program_desc.h"
#include "flotilla/runtime/tensor_access.h"
#include "flotilla/trainer/remote/communicator.h"
#include "flotilla/trainer/storage/record_file.h"

namespace flotilla {
namespace {

Program inference_program(const std::vector<Variable>& feeds,
                          const std::vector<Variable>& targets) {
  if (targets.empty()) fail_argument("a model to save needs at least one target");
  const Program program = targets.front().program().clone(true);
  BlockDesc& block = ProgramAccess::edit(program).blocks.front();
  const Names feed_names = names_of(feeds);
  const Names target_names = names_of(targets);
  const NameSet given(feed_names.begin(), feed_names.end());
  NameSet kept(target_names.begin(), target_names.end());
  keep_ops(block, ops_needed(block, kept, given));
  for (const auto& list : {feeds, targets}) {
    for (const Variable& variable : list) block.vars.emplace(variable.name(), variable.desc());
  }
  kept.insert(given.begin(), given.end());
  drop_unused_vars(block, kept);

  for (const OpDesc& op : block.ops) {
    if (op.type != "recv" && op.type != "distributed_lookup_table") continue;
    fail_argument("the targets are in a trainer's program; pass those that the layers returned");
  }
  for (const auto& [name, var] : block.vars) {
    const bool has_source = var.persistable || writer_of(block, name) != nullptr;
    if (!has_source && !given.contains(name)) {
      fail_argument("the targets depend on {}, which is not among the feeds", quote(name));
    }
    if (has_source && given.contains(name)) {
      fail_argument("{} cannot be a feed, because the model stores or computes it", quote(name));
    }
  }
  return program;
}

// Reads from the servers what they hold, and the rest from the scope.
class ValueSource {
 public:
  explicit ValueSource(Scope scope)
      : scope_(std::move(scope)),
        servers_(find_resource<Communicator>(scope_, Communicator::kScopeName)) {}

  Tensor dense(const std::string& name) const {
    if (!is_remote(name)) return scope_.get(name);
    Tensor value;
    servers_->read({{{&servers_->placed(name), &value}}});
    return value;
  }

  SparseRows page(const std::string& name, int shard, int64_t first_row) const {
    return is_remote(name) ? servers_->read_page(servers_->placed(name), shard, first_row)
                           : table_in(scope_, name).page(shard, first_row);
  }

 private:
  bool is_remote(const std::string& name) const {
    return servers_ && servers_->placement().contains(name);
  }

  Scope scope_;
  std::shared_ptr<Communicator> servers_;
};

// A model that has diverged must not replace one that works.
void expect_finite(const Tensor& values, const VarDesc& var) {
  expect_tensor(values, var.dtype, var.shape, quote(var.name));
  if (!var.is_parameter) return;
  with_float_type(var.dtype, [&]<typename T>(T) {
    if (std::ranges::all_of(values.values<T>(), [](T x) { return std::isfinite(x); })) return;
    fail(ErrorCode::kBadData,
         "{} has values that are not finite, so the model was not saved; lower the learning rate, "
         "or scale the data down",
         quote(var.name));
  });
}

void write_table(const VarDesc& var, const ValueSource& source, RecordWriter& writer) {
  const int64_t full_page = SparseTable::page_rows(var.dtype, var.shape[1]);
  for (int shard = 0; shard < kShardCount; ++shard) {
    for (int64_t first_row = 0;; first_row += full_page) {
      const SparseRows page = source.page(var.name, shard, first_row);
      expect_finite(page.values, var);
      Record record{{}, {page.ids, page.values}};
      record.head.mutable_rows()->set_name(var.name);
      if (page.ids.size() != 0) writer.write(std::move(record));
      if (page.ids.size() < full_page) break;
    }
  }
}

InferenceModel model_from(const proto::ModelRecord::Manifest& manifest) {
  InferenceModel model{.program = Program::parse(manifest.program()),
                       .feed_names = {manifest.feed_names().begin(), manifest.feed_names().end()}};
  for (const std::string& name : manifest.fetch_names()) {
    model.targets.push_back(model.program.global_block().var(name));
  }
  for (const auto& note : manifest.metadata()) model.metadata[note.key()] = note.value();
  for (const auto& [name, var] : global_block_of(model.program).vars) {
    if (var.kind != VarKind::kTable) continue;
    ScopeAccess::local(model.scope, name)->table =
        std::make_unique<SparseTable>(var.dtype, var.shape[1]);
  }
  return model;
}

}  // namespace

void save_inference_model(const std::filesystem::path& folder, const std::vector<Variable>& feeds,
                          const std::vector<Variable>& targets, const SaveOptions& options) {
  const Program program = inference_program(feeds, targets);
  Record first;
  proto::ModelRecord::Manifest& manifest = *first.head.mutable_manifest();
  manifest.set_program(program.serialize());
  for (const Variable& feed : feeds) manifest.add_feed_names(feed.name());
  for (const Variable& target : targets) manifest.add_fetch_names(target.name());
  for (const auto& [key, value] : options.metadata) {
    proto::ModelRecord::Manifest::Note& note = *manifest.add_metadata();
    note.set_key(key);
    note.set_value(value);
  }
  RecordWriter writer(folder / kModelFile);
  writer.write(std::move(first));

  const ValueSource source(options.scope.value_or(global_scope()));
  for (const auto& [name, var] : global_block_of(program).vars) {
    if (var.kind == VarKind::kTable) {
      write_table(var, source, writer);
    } else if (var.persistable) {
      Record record{{}, {source.dense(name)}};
      expect_finite(record.tensors.front(), var);
      record.head.mutable_dense()->set_name(name);
      writer.write(std::move(record));
    }
  }
  writer.commit();
}

InferenceModel load_inference_model(const std::filesystem::path& folder) {
  RecordReader reader(folder / kModelFile);
  const Record first = reader.next();
  if (!first.head.has_manifest()) reader.fail_damaged("it has no manifest");
  InferenceModel model = model_from(first.head.manifest());
  for (Record record = reader.next(); !record.head.has_end(); record = reader.next()) {
    if (record.head.has_dense() && record.tensors.size() == 1) {
      model.scope.set(record.head.dense().name(), record.tensors.front());
    } else if (record.head.has_rows() && record.tensors.size() == 2) {
      table_in(model.scope, record.head.rows().name())
          .assign({record.tensors[0], record.tensors[1]});
    } else {
      reader.fail_damaged("it has a record of an unknown kind");
    }
  }
  return model;
}

}  // namespace flotilla
