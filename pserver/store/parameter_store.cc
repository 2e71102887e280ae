#include "flotilla/pserver/store/parameter_store.h"

#include <algorithm>

#include "flotilla/pserver/protocol/payload.h"
#include "flotilla/pserver/protocol/squared_norm.h"
#include "flotilla/pserver/snapshot/value_writer.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/base/profiled_span.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

constexpr int64_t kMostMerged = 1 << 20;

void expect_tensor_count(const Message& message, size_t count) {
  if (message.tensors.size() == count) return;
  fail(ErrorCode::kBadData, "a request has {} tensors where {} belong", message.tensors.size(),
       count);
}

void expect_sparse_gradient(const SparseRows& gradient, const VarDesc& table) {
  expect_tensor(gradient.ids, kInt64, {kUnknownDim}, "a gradient's ids");
  const int64_t rows = gradient.ids.size();
  expect_tensor(gradient.values, table.dtype, {rows, table.shape[1]}, "a gradient");
  expect_tensor(gradient.counts, kInt64, {rows}, "a gradient's counts");
  const auto is_in_range = [](int64_t count) { return count >= 0 && count <= UINT32_MAX; };
  if (!std::ranges::all_of(gradient.counts.values<int64_t>(), is_in_range))
    fail(ErrorCode::kBadData, "a gradient has a count outside 0 to {}", UINT32_MAX);
}

}  // namespace

ParameterStore::ParameterStore(const Program& program, const Scope& scope, const StoreSpec& spec,
                               int threads)
    : team_(threads), names_(spec.variables) {
  for (const std::string& name : spec.variables) {
    const std::shared_ptr<Value>& value = variables_.emplace_back(ScopeAccess::find(scope, name));
    // The startup program may have run on a device.
    if (value) value->tensor = on_host(value->tensor);
    if (value && (value->table || value->tensor.defined())) continue;
    fail(ErrorCode::kFailedPrecondition, "{} has no value; run the server's startup program first",
         quote(name));
  }
  for (const StoreSpec::ProgramUpdates& hosted : spec.programs) {
    PreparedProgram& prepared =
        programs_.emplace_back(PreparedProgram{PreparedBlock(program, hosted.rate_block, scope)});
    for (const StoreSpec::Update& update : hosted.updates) {
      prepared.updates.push_back({var_in(global_block_of(program), update.parameter),
                                  ScopeAccess::local(scope, update.gradient),
                                  PreparedBlock(program, update.block, scope, {}, {},
                                                Precision::kFull, CPUPlace(), team_)});
    }
  }
}

Message ParameterStore::read(const Message& request) const {
  const ProfiledSpan span("(reading rows)");
  const proto::Read& read = request.envelope.read();
  expect_tensor_count(request, read.lookups_size());
  Message reply;
  proto::Values& values = *reply.envelope.mutable_values();
  for (const int position : read.dense()) {
    const Tensor& value = variable(position, false).tensor;
    reply.tensors.push_back(read.dense_in_bfloat16() ? packed_in_bfloat16(value) : value);
  }
  for (int i = 0; i < read.lookups_size(); ++i) {
    const proto::Read::Lookup& lookup = read.lookups(i);
    variable(lookup.parameter(), true)
        .table->read(request.tensors[i].values<int64_t>(),
                     lookup.absent_is_zero() ? SparseTable::Absent::kZero
                                             : SparseTable::Absent::kInitialValue,
                     reply.tensors.emplace_back(), team_);
  }
  for (const int position : read.sizes()) values.add_sizes(variable(position, true).table->size());
  if (read.has_shards()) read_shards(read.shards(), reply);
  if (read.squared_norms()) {
    if (!squared_norms_.defined()) fail(ErrorCode::kBadData, "no gradients have waited for a Clip");
    reply.tensors.push_back(squared_norms_);
  }
  return reply;
}

void ParameterStore::read_shards(const proto::Read::Shards& asked, Message& reply) const {
  const auto contents =
      asked.for_training() ? TableContents::kTrainingState : TableContents::kWeights;
  if (std::ranges::adjacent_find(asked.numbers(), std::greater_equal()) != asked.numbers().end())
    fail(ErrorCode::kBadData, "the shards to read are not in rising order");
  proto::Values& head = *reply.envelope.mutable_values();
  for (const int shard : asked.numbers()) {
    for_each_page(*variable(asked.parameter(), true).table, shard, contents,
                  [&](const TablePage& page) {
                    append_page(page, reply.tensors);
                    head.add_page_shards(shard);
                    write_page_states(page, head);
                    head.set_table_clock(page.clock);
                  });
  }
}

void ParameterStore::apply(std::span<const Message> pushes) {
  const ProfiledSpan span("(combining gradients)");
  count_profiled_step();
  PreparedProgram& prepared = program_of(pushes);
  std::vector<std::vector<Value>> gradients;
  for (const Message& push : pushes) gradients.push_back(gradients_in(push, prepared));

  if (unclipped_ != nullptr)
    fail(ErrorCode::kBadData, "a step was pushed before the last was clipped");

  const proto::Push& first = pushes.front().envelope.push();
  for (int64_t batch = 0; batch <= first.merged(); ++batch) prepared.rate.run();
  std::vector<ValueAdder::Term> terms(pushes.size());
  for (size_t u = 0; u < prepared.updates.size(); ++u) {
    for (size_t p = 0; p < pushes.size(); ++p) {
      const int64_t weight = first.is_sum() ? 1 : pushes[p].envelope.push().examples();
      terms[p] = {&gradients[p][u], static_cast<double>(weight)};
    }
    if (first.is_sum()) {
      adder_.add(terms, *prepared.updates[u].gradient);
    } else {
      adder_.average(terms, *prepared.updates[u].gradient);
    }
    if (!first.awaits_clip()) prepared.updates[u].block.run();
  }
  if (first.awaits_clip()) hold_for_clip(prepared);
}

void ParameterStore::hold_for_clip(PreparedProgram& prepared) {
  std::vector<int64_t> digits;
  for (const Update& update : prepared.updates) {
    const Value& gradient = *update.gradient;
    SquaredNorm norm;
    norm.add_rows_of(update.parameter.kind == VarKind::kTable ? gradient.rows.values
                                                              : gradient.tensor);
    digits.insert(digits.end(), norm.digits().begin(), norm.digits().end());
  }
  squared_norms_ = Tensor::from({std::ssize(prepared.updates), SquaredNorm::kDigits}, digits);
  unclipped_ = &prepared;
}

void ParameterStore::clip(const proto::Clip& request) {
  if (unclipped_ == nullptr) return;
  std::vector<Update>& updates = std::exchange(unclipped_, nullptr)->updates;
  if (request.factors_size() != std::ssize(updates))
    fail(ErrorCode::kBadData, "a Clip has {} factors for {} gradients", request.factors_size(),
         updates.size());
  auto factor = request.factors().begin();
  for (Update& update : updates) {
    const Value combined = std::exchange(*update.gradient, {});
    adder_.add({{{&combined, *factor++}}}, *update.gradient);
    update.block.run();
  }
}

void ParameterStore::assign(const Message& request) {
  const auto& pieces = request.envelope.assign().pieces();
  if (pieces.size() == 1 && request.tensors.size() == 2) {
    variable(pieces[0], true).table->assign({.rows = {request.tensors[0], request.tensors[1]}});
    return;
  }
  expect_tensor_count(request, pieces.size());
  for (int i = 0; i < pieces.size(); ++i) {
    Tensor& held = variable(pieces[i], false).tensor;
    expect_tensor(request.tensors[i], held.dtype(), held.shape(), "a value that is set");
    held = request.tensors[i];
  }
}

void ParameterStore::sweep(const TableSweep& sweep) {
  for (size_t i = 0; i < variables_.size(); ++i) {
    if (variables_[i]->table) sweep.apply(names_[i], *variables_[i]->table);
  }
}

std::map<std::string, int64_t> ParameterStore::table_sizes() const {
  std::map<std::string, int64_t> sizes;
  for (size_t i = 0; i < variables_.size(); ++i) {
    if (variables_[i]->table) sizes[names_[i]] = variables_[i]->table->size();
  }
  return sizes;
}

std::optional<Message> ParameterStore::copy_part(CopyCursor& cursor) const {
  Message request;
  proto::Read& asked = *request.envelope.mutable_read();
  if (cursor.variable < 0) {
    for (int position = 0; position < std::ssize(variables_); ++position) {
      if (!variables_[position]->table) asked.add_dense(position);
    }
    asked.set_squared_norms(squared_norms_.defined());
    cursor.variable = 0;
  } else {
    while (cursor.variable < std::ssize(variables_) && !variables_[cursor.variable]->table)
      ++cursor.variable;
    if (cursor.variable == std::ssize(variables_)) return std::nullopt;
    ask_for_groups(cursor, *asked.mutable_shards());
  }
  Message answer = read(request);
  Message part{{}, std::move(answer.tensors)};
  *part.envelope.mutable_values_copy()->mutable_read() = std::move(asked);
  *part.envelope.mutable_values_copy()->mutable_values() = answer.envelope.values();
  return part;
}

// What an update does to a row depends only on the row's eviction group. So a group that has been
// copied whole stays right, whatever the other groups hold.
void ParameterStore::ask_for_groups(CopyCursor& cursor, proto::Read::Shards& asked) const {
  constexpr int64_t kBytesAtOnce = 2 << 20;
  const SparseTable& table = *variables_[cursor.variable]->table;
  const int groups = table.group_count();
  const int64_t bytes = table.size() * static_cast<int64_t>(table.row_bytes()) + 1;
  const int64_t end = std::min<int64_t>(cursor.group + 1 + groups * kBytesAtOnce / bytes, groups);
  asked.set_parameter(cursor.variable);
  asked.set_for_training(true);
  for (int shard = 0; shard < kShardCount; ++shard) {
    if (shard % groups >= cursor.group && shard % groups < end) asked.add_numbers(shard);
  }
  cursor = end == groups ? CopyCursor{cursor.variable + 1}
                         : CopyCursor{cursor.variable, static_cast<int>(end)};
}

void ParameterStore::take_copy(const Message& part) {
  const proto::ValuesCopy& copy = part.envelope.values_copy();
  if (!copy.read().has_shards()) {
    Message dense{{}, part.tensors};
    if (copy.read().squared_norms() && !dense.tensors.empty()) {
      squared_norms_ = dense.tensors.back();
      dense.tensors.pop_back();
    }
    *dense.envelope.mutable_assign()->mutable_pieces() = copy.read().dense();
    return assign(dense);
  }
  SparseTable& table = *variable(copy.read().shards().parameter(), true).table;
  for (const int shard : copy.read().shards().numbers()) {
    bool is_first = true;
    for_each_page_in(copy.values(), part.tensors, /*for_training=*/true, shard,
                     [&](TablePage& page) {
                       page.replaces_rows = page.replaces_pending = std::exchange(is_first, false);
                       table.assign(page);
                       table.set_clock(page.clock);
                     });
  }
}

Value& ParameterStore::variable(int position, bool is_table) const {
  if (position < 0 || position >= std::ssize(variables_) ||
      (variables_[position]->table != nullptr) != is_table) {
    fail(ErrorCode::kBadData, "there is no {} at position {}",
         is_table ? "table" : "dense variable", position);
  }
  return *variables_[position];
}

ParameterStore::PreparedProgram& ParameterStore::program_of(std::span<const Message> pushes) {
  const int program = pushes.front().envelope.push().program();
  if (program < 0 || program >= std::ssize(programs_))
    fail(ErrorCode::kBadData, "there is no program {}", program);
  return programs_[program];
}

std::vector<Value> ParameterStore::gradients_in(const Message& push,
                                                const PreparedProgram& prepared) {
  const proto::Push& head = push.envelope.push();
  if (head.examples() < 0 || head.merged() < 0 || head.merged() > kMostMerged) {
    fail(ErrorCode::kBadData, "a push has {} examples and {} merged batches", head.examples(),
         head.merged());
  }
  size_t count = 0;
  for (const Update& update : prepared.updates)
    count += update.parameter.kind == VarKind::kTable ? kSparseGradientTensors : 1;
  expect_tensor_count(push, count);
  std::vector<Value> gradients;
  std::span<const Tensor> unread = push.tensors;
  auto examples = head.table_examples().begin();
  for (const Update& update : prepared.updates) {
    const VarDesc& parameter = update.parameter;
    Value& gradient = gradients.emplace_back();
    if (parameter.kind == VarKind::kTable) {
      gradient.rows = sparse_gradient_in(unread);
      if (examples != head.table_examples().end()) gradient.rows.examples = *examples++;
      expect_sparse_gradient(gradient.rows, parameter);
      unread = unread.subspan(kSparseGradientTensors);
    } else {
      gradient.tensor =
          head.dense_in_bfloat16()
              ? unpacked_from_bfloat16(unread.front(), parameter.dtype, parameter.shape)
              : unread.front();
      expect_tensor(gradient.tensor, parameter.dtype, parameter.shape, "a gradient");
      unread = unread.subspan(1);
    }
  }
  return gradients;
}

}  // namespace flotilla
