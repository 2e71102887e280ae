#include "flotilla/pserver/store/parameter_store.h"

#include <algorithm>

#include "flotilla/pserver/protocol/payload.h"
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

ParameterStore::ParameterStore(const Program& program, const Scope& scope, const StoreSpec& spec)
    : names_(spec.variables) {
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
                                  PreparedBlock(program, update.block, scope)});
    }
  }
}

Message ParameterStore::read(const Message& request) const {
  const ProfiledSpan span("(reading rows)");
  const proto::Read& read = request.envelope.read();
  expect_tensor_count(request, read.lookups_size());
  Message reply;
  proto::Values& values = *reply.envelope.mutable_values();
  for (const int position : read.dense()) reply.tensors.push_back(variable(position, false).tensor);
  for (int i = 0; i < read.lookups_size(); ++i) {
    const proto::Read::Lookup& lookup = read.lookups(i);
    variable(lookup.parameter(), true)
        .table->read(request.tensors[i].values<int64_t>(),
                     lookup.absent_is_zero() ? SparseTable::Absent::kZero
                                             : SparseTable::Absent::kInitialValue,
                     reply.tensors.emplace_back());
  }
  for (const int position : read.sizes()) values.add_sizes(variable(position, true).table->size());
  if (read.has_page()) {
    const proto::Read::Page& asked = read.page();
    const TablePage page = variable(asked.parameter(), true)
                               .table->page(asked.shard(), asked.first_row(), asked.for_training());
    append_page(page, reply.tensors);
    values.mutable_states()->Assign(page.states.begin(), page.states.end());
    values.set_table_clock(page.clock);
  }
  return reply;
}

void ParameterStore::apply(std::span<const Message> pushes) {
  const ProfiledSpan span("(combining gradients)");
  count_profiled_step();
  PreparedProgram& prepared = program_of(pushes);
  std::vector<std::vector<Value>> gradients;
  for (const Message& push : pushes) gradients.push_back(gradients_in(push, prepared));

  for (int64_t batch = 0; batch <= pushes.front().envelope.push().merged(); ++batch)
    prepared.rate.run();
  std::vector<ValueAdder::Term> terms(pushes.size());
  for (size_t u = 0; u < prepared.updates.size(); ++u) {
    for (size_t p = 0; p < pushes.size(); ++p) {
      terms[p] = {&gradients[p][u], static_cast<double>(pushes[p].envelope.push().examples())};
    }
    adder_.average(terms, *prepared.updates[u].gradient);
    prepared.updates[u].block.run();
  }
}

void ParameterStore::shrink(const ShrinkOptions& options) {
  for (const std::shared_ptr<Value>& value : variables_) {
    if (value->table) value->table->shrink(options);
  }
}

std::map<std::string, int64_t> ParameterStore::table_sizes() const {
  std::map<std::string, int64_t> sizes;
  for (size_t i = 0; i < variables_.size(); ++i) {
    if (variables_[i]->table) sizes[names_[i]] = variables_[i]->table->size();
  }
  return sizes;
}

const Value& ParameterStore::variable(int position, bool is_table) const {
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
  for (const Update& update : prepared.updates) {
    const VarDesc& parameter = update.parameter;
    Value& gradient = gradients.emplace_back();
    if (parameter.kind == VarKind::kTable) {
      gradient.rows = sparse_gradient_in(unread);
      expect_sparse_gradient(gradient.rows, parameter);
      unread = unread.subspan(kSparseGradientTensors);
    } else {
      gradient.tensor = unread.front();
      expect_tensor(gradient.tensor, parameter.dtype, parameter.shape, "a gradient");
      unread = unread.subspan(1);
    }
  }
  return gradients;
}

}  // namespace flotilla
