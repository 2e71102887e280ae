#include "flotilla/pserver/parameter_store.h"

#include <algorithm>

#include "flotilla/runtime/cpu/cpu_device.h"
#include "flotilla/runtime/hash.h"
#include "flotilla/runtime/tensor_access.h"

namespace flotilla {
namespace {

void expect_tensor_count(const Message& message, size_t count) {
  if (message.tensors.size() == count) return;
  fail(ErrorCode::kBadData, "a request has {} tensors where {} belong", message.tensors.size(),
       count);
}

}  // namespace

ParameterStore::ParameterStore(const Program& program, const Scope& scope,
                               const std::vector<HostedParameter>& hosted) {
  for (const HostedParameter& parameter : hosted) {
    Entry& added = entries_.emplace_back();
    added.var = var_in(global_block_of(program), parameter.name);
    added.value = ScopeAccess::find(scope, parameter.name);
    const bool is_table = added.var.kind == VarKind::kTable;
    if (!added.value || (is_table ? !added.value->table : !added.value->tensor.defined())) {
      fail(ErrorCode::kFailedPrecondition,
           "{} has no value; run the server's startup program first", quote(parameter.name));
    }
    if (parameter.gradient.empty()) continue;
    added.gradient = ScopeAccess::local(scope, parameter.gradient);
    added.update = std::make_unique<PreparedBlock>(program, parameter.update_block, scope);
  }
}

Message ParameterStore::read(const Message& request) const {
  const proto::Read& read = request.envelope.read();
  expect_tensor_count(request, read.lookups_size());
  Message reply;
  reply.envelope.mutable_values();
  for (const int position : read.dense()) {
    const Entry& dense = entry(position);
    if (dense.value->table) fail(ErrorCode::kBadData, "{} is a table", quote(dense.var.name));
    reply.tensors.push_back(dense.value->tensor);
  }
  for (int i = 0; i < read.lookups_size(); ++i) {
    const proto::Read::Lookup& lookup = read.lookups(i);
    table(lookup.parameter())
        .read(request.tensors[i].values<int64_t>(),
              lookup.absent_is_zero() ? SparseTable::Absent::kZero
                                      : SparseTable::Absent::kInitialValue,
              reply.tensors.emplace_back());
  }
  if (read.has_page()) {
    const proto::Read::Page& page = read.page();
    if (page.shard() < 0 || page.shard() >= kShardCount || page.first_row() < 0) {
      fail(ErrorCode::kBadData, "there is no row {} of shard {}", page.first_row(), page.shard());
    }
    SparseRows rows = table(page.parameter()).page(page.shard(), page.first_row());
    reply.tensors.push_back(std::move(rows.ids));
    reply.tensors.push_back(std::move(rows.values));
  }
  return reply;
}

void ParameterStore::apply(std::span<const Message> pushes) {
  const auto& positions = pushes.front().envelope.push().parameters();
  double examples = 0;
  for (const Message& push : pushes) {
    check_push(push);
    if (!std::ranges::equal(push.envelope.push().parameters(), positions)) {
      fail(ErrorCode::kBadData, "the trainers sent gradients of different parameters for one step");
    }
    examples += static_cast<double>(push.envelope.push().examples());
  }
  weights_.clear();
  for (const Message& push : pushes) {
    weights_.push_back(examples == 0
                           ? 1 / static_cast<double>(pushes.size())
                           : static_cast<double>(push.envelope.push().examples()) / examples);
  }
  size_t at = 0;
  for (const int position : positions) {
    const Entry& trained = entry(position);
    if (trained.var.kind == VarKind::kTable) {
      average_rows(pushes, at, trained.gradient->rows);
      at += 2;
    } else {
      average_dense(pushes, at++, trained.gradient->tensor);
    }
    trained.update->run();
  }
}

const ParameterStore::Entry& ParameterStore::entry(int position) const {
  if (position < 0 || position >= std::ssize(entries_)) {
    fail(ErrorCode::kBadData, "there is no parameter {} among {}", position, entries_.size());
  }
  return entries_[position];
}

const SparseTable& ParameterStore::table(int position) const {
  const Entry& found = entry(position);
  if (!found.value->table) fail(ErrorCode::kBadData, "{} is not a table", quote(found.var.name));
  return *found.value->table;
}

void ParameterStore::check_push(const Message& message) const {
  const proto::Push& push = message.envelope.push();
  if (push.examples() < 0) fail(ErrorCode::kBadData, "a push has {} examples", push.examples());
  size_t count = 0;
  for (const int position : push.parameters()) count += entry(position).value->table ? 2 : 1;
  expect_tensor_count(message, count);
  auto tensor = message.tensors.begin();
  for (const int position : push.parameters()) {
    const Entry& trained = entry(position);
    if (!trained.update) fail(ErrorCode::kBadData, "{} is not trained", quote(trained.var.name));
    Shape shape = trained.var.shape;
    if (trained.value->table) {
      expect_tensor(*tensor, kInt64, {kUnknownDim}, "a gradient's ids");
      shape[0] = tensor++->size();
    }
    expect_tensor(*tensor++, trained.var.dtype, shape, "a gradient");
  }
}

void ParameterStore::average_dense(std::span<const Message> pushes, size_t at,
                                   Tensor& average) const {
  const Tensor& first = pushes.front().tensors[at];
  if (pushes.size() == 1) {
    average = first;
    return;
  }
  with_float_type(first.dtype(), [&]<typename T>(T) {
    T* sum = overwrite<T>(average, first.shape());
    const T* start = data<T>(first);
    const T start_weight = static_cast<T>(weights_[0]);
    for (size_t p = 1; p < pushes.size(); ++p) {
      const T* term = data<T>(pushes[p].tensors[at]);
      const T weight = static_cast<T>(weights_[p]);
      if (p == 1) {
        CpuDevice::for_each(
            first.size(), [=](int64_t i) { sum[i] = start_weight * start[i] + weight * term[i]; });
      } else {
        CpuDevice::for_each(first.size(), [=](int64_t i) { sum[i] += weight * term[i]; });
      }
    }
  });
}

void ParameterStore::average_rows(std::span<const Message> pushes, size_t at, SparseRows& average) {
  std::vector<SparseRows> rows;
  rows.reserve(pushes.size());
  std::vector<SparseRowsAdder::Term> terms;
  for (size_t p = 0; p < pushes.size(); ++p) {
    rows.push_back({pushes[p].tensors[at], pushes[p].tensors[at + 1]});
    terms.push_back({&rows.back(), weights_[p]});
  }
  if (rows.size() == 1) {
    average = rows.front();
  } else {
    adder_.add(terms, average);
  }
}

}  // namespace flotilla
