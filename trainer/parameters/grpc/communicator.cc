#include "flotilla/trainer/parameters/grpc/communicator.h"

#include <algorithm>
#include <cstring>

#include "flotilla/pserver/protocol/payload.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// Hands out the tensors of the servers' answers in order, and checks each.
class Answers {
 public:
  explicit Answers(std::vector<Message> messages)
      : messages_(std::move(messages)), taken_(messages_.size()) {}

  Tensor next(int server, const VarDesc& var, int64_t rows) {
    std::vector<Tensor>& tensors = messages_[server].tensors;
    if (taken_[server] == tensors.size()) {
      fail(ErrorCode::kBadData, "server {} left {} out of its answer", server, quote(var.name));
    }
    Shape shape = var.shape;
    shape[0] = rows;
    expect_tensor(tensors[taken_[server]], var.dtype, shape, "a server's answer");
    return std::move(tensors[taken_[server]++]);
  }

  const proto::Values& head(int server) const { return messages_[server].envelope.values(); }

 private:
  std::vector<Message> messages_;
  std::vector<size_t> taken_;
};

size_t row_bytes(const Tensor& tensor) {
  return element_count(tensor.shape(), 1) * element_size(tensor.dtype());
}

void join_pieces(const PlacedParameter& parameter, Answers& answers, Tensor& whole) {
  const VarDesc& var = parameter.var;
  if (distinct_pieces(parameter).size() == 1) {
    whole = answers.next(parameter.pieces.front().server, var, var.shape[0]);
    return;
  }
  auto to = overwrite_bytes(whole, var.dtype, var.shape).begin();
  for (const ParameterPiece& piece : parameter.pieces) {
    const Tensor part = answers.next(piece.server, var, piece.rows);
    to = std::ranges::copy(bytes_of(part), to).out;
  }
}

}  // namespace

Communicator::Communicator(Job job, int rank, std::shared_ptr<const Cancellation> cancellation)
    : client_(std::move(job), rank, std::move(cancellation)) {
  // A first request tells every server that this rank has begun, so that its loss ends the job.
  Message first;
  read_request(first).set_server_instances_hash(client_.server_instances_hash());
  client_.exchange(std::vector(client_.server_count(), first), proto::Envelope::kValues);
}

void Communicator::read(std::span<const DenseRead> dense, std::span<const RowsRead> lookups) {
  const int servers = client_.server_count();
  // A server that is asked for nothing must answer too, or pushes could pile up on it.
  std::vector<Message> requests(servers);
  for (Message& request : requests) read_request(request);
  if (progress_) *read_request(requests.front()).mutable_progress() = *progress_;
  for (const DenseRead& read : dense) {
    for (const ParameterPiece& piece : distinct_pieces(*read.parameter)) {
      read_request(requests[piece.server]).add_dense(piece.position);
    }
  }
  lookup_groups_.resize(std::max(lookup_groups_.size(), lookups.size()));
  for (size_t i = 0; i < lookups.size(); ++i) {
    group_by_server(*lookups[i].ids, lookup_groups_[i]);
    for (const ParameterPiece& piece : lookups[i].table->pieces) {
      proto::Read::Lookup& lookup = *read_request(requests[piece.server]).add_lookups();
      lookup.set_parameter(piece.position);
      lookup.set_absent_is_zero(lookups[i].absent_is_zero);
      requests[piece.server].tensors.push_back(
          rows_for_server(*lookups[i].ids, lookup_groups_[i], piece.server));
    }
  }

  Answers answers(client_.exchange(std::move(requests), proto::Envelope::kValues,
                                   std::exchange(held_push_, {})));
  progress_by_rank_.assign(answers.head(0).progress().begin(), answers.head(0).progress().end());
  for (const DenseRead& read : dense) join_pieces(*read.parameter, answers, *read.value);
  for (size_t i = 0; i < lookups.size(); ++i) {
    const VarDesc& table = lookups[i].table->var;
    Tensor& rows = *lookups[i].rows;
    if (servers == 1) {
      rows = answers.next(0, table, lookups[i].ids->size());
      continue;
    }
    std::byte* to =
        overwrite_bytes(rows, table.dtype, {lookups[i].ids->size(), table.shape[1]}).data();
    const size_t bytes = row_bytes(rows);
    for (int server = 0; server < servers; ++server) {
      const std::vector<int64_t>& positions = lookup_groups_[i][server];
      const Tensor part = answers.next(server, table, std::ssize(positions));
      const std::byte* from = bytes_of(part).data();
      for (size_t r = 0; r < positions.size(); ++r) {
        std::memcpy(to + positions[r] * bytes, from + r * bytes, bytes);
      }
    }
  }
}

TablePage Communicator::read_page(const PlacedParameter& table, int shard, int64_t first_row,
                                  TableContents contents) {
  const int server = server_of_shard(shard, client_.server_count());
  std::vector<Message> requests(client_.server_count());
  proto::Read::Page& page = *read_request(requests[server]).mutable_page();
  page.set_parameter(table.pieces[server].position);
  page.set_shard(shard);
  page.set_first_row(first_row);
  page.set_for_training(contents == TableContents::kTrainingState);
  const std::vector<Message> answers =
      client_.exchange(std::move(requests), proto::Envelope::kValues);
  const proto::Values& head = answers[server].envelope.values();
  TablePage result{.shard = shard,
                   .states = {head.states().begin(), head.states().end()},
                   .clock = head.table_clock()};
  read_page_tensors(answers[server].tensors, result);
  check_page(result, table.var.dtype, table.var.shape[1]);
  return result;
}

int64_t Communicator::table_size(const PlacedParameter& table) {
  std::vector<Message> requests(client_.server_count());
  for (const ParameterPiece& piece : table.pieces)
    read_request(requests[piece.server]).add_sizes(piece.position);
  uint64_t total = 0;
  for (const Message& answer : client_.exchange(std::move(requests), proto::Envelope::kValues)) {
    for (const int64_t size : answer.envelope.values().sizes()) total += size;
  }
  return static_cast<int64_t>(total);
}

void Communicator::set_progress(int64_t rows, double loss_sum) {
  proto::Progress& own = progress_.emplace();
  own.set_rows(rows);
  own.set_loss_sum(loss_sum);
}

void Communicator::push_later(const StepResult& result) {
  send_held_push();
  Message head;
  proto::Push& push = *head.envelope.mutable_push();
  push.set_step(counters_.step);
  push.set_number(counters_.pushes++);
  push.set_examples(result.examples);
  push.set_program(result.program);
  push.set_merged(result.batches - 1);
  push.set_local_steps(result.local_steps);
  std::vector<Message> requests(client_.server_count(), head);
  for (const auto& [parameter, value] : result.gradients) {
    const bool is_table = parameter->var.kind == VarKind::kTable;
    if (is_table) group_by_server(value->rows.ids, push_groups_);
    for (const ParameterPiece& piece : parameter->pieces) {
      std::vector<Tensor>& payload = requests[piece.server].tensors;
      if (!is_table) {
        payload.push_back(slice_rows(value->tensor, piece.first_row, piece.rows));
        continue;
      }
      const auto own = [&](const Tensor& all) {
        return rows_for_server(all, push_groups_, piece.server);
      };
      const SparseRows& rows = value->rows;
      append_sparse_gradient({own(rows.ids), own(rows.values), own(rows.counts)}, payload);
    }
  }
  held_push_ = std::move(requests);
  ++counters_.step;
}

void Communicator::send_held_push() {
  if (!held_push_.empty()) client_.post(std::exchange(held_push_, {}));
}

void Communicator::barrier() { collective(proto::Collective::BARRIER, {}); }

std::vector<Tensor> Communicator::all_gather(const Tensor& own) {
  return collective(proto::Collective::ALL_GATHER, {own});
}

std::vector<Tensor> Communicator::all_to_all(std::vector<Tensor> for_each_rank) {
  return collective(proto::Collective::ALL_TO_ALL, std::move(for_each_rank));
}

void Communicator::shrink(const ShrinkOptions& options) {
  proto::Collective::Shrink request;
  request.set_unseen_periods(options.unseen_periods.value_or(0));
  request.set_min_count(options.min_count);
  request.set_ends_period(options.ends_period);
  collective(proto::Collective::SHRINK, {}, request);
}

// With one server it does nothing, as rows_for_server then needs no groups.
void Communicator::group_by_server(const Tensor& ids, IdsByServer& groups) const {
  const int servers = client_.server_count();
  if (servers == 1) return;
  groups.resize(servers);
  for (std::vector<int64_t>& positions : groups) positions.clear();
  int64_t position = 0;
  for (const int64_t id : ids.values<int64_t>()) {
    groups[server_of_shard(shard_of_id(id), servers)].push_back(position++);
  }
}

Tensor Communicator::rows_for_server(const Tensor& rows, const IdsByServer& groups,
                                     int server) const {
  if (client_.server_count() == 1) return rows;
  const std::vector<int64_t>& positions = groups[server];
  Shape shape = rows.shape();
  shape[0] = std::ssize(positions);
  Tensor share;
  std::byte* to = overwrite_bytes(share, rows.dtype(), shape).data();
  const std::byte* from = bytes_of(rows).data();
  const size_t bytes = row_bytes(rows);
  for (size_t r = 0; r < positions.size(); ++r) {
    std::memcpy(to + r * bytes, from + positions[r] * bytes, bytes);
  }
  return share;
}

proto::Read& Communicator::read_request(Message& message) const {
  message.envelope.mutable_read()->set_step(counters_.step);
  return *message.envelope.mutable_read();
}

std::vector<Tensor> Communicator::collective(proto::Collective::Kind kind, std::vector<Tensor> own,
                                             const proto::Collective::Shrink& shrink) {
  progress_.reset();
  progress_by_rank_.clear();
  Message request;
  request.envelope.mutable_collective()->set_number(counters_.collectives++);
  request.envelope.mutable_collective()->set_kind(kind);
  if (kind == proto::Collective::SHRINK)
    *request.envelope.mutable_collective()->mutable_shrink() = shrink;
  std::vector<Message> requests(client_.server_count(), request);
  requests.front().tensors = std::move(own);
  std::vector<Message> answers = client_.exchange(std::move(requests), proto::Envelope::kReleased);
  counters_.step = answers.front().envelope.released().clock();
  return std::move(answers.front().tensors);
}

}  // namespace flotilla
