#include "flotilla/trainer/parameters/grpc/communicator.h"

#include <algorithm>
#include <cmath>

#include "flotilla/pserver/protocol/payload.h"
#include "flotilla/pserver/protocol/squared_norm.h"
#include "flotilla/runtime/base/hash.h"
#include "flotilla/runtime/table/sparse_table.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

// Passes `use` the pages of one shard in a server's answer.
void use_pages(const Message& answer, const VarDesc& table, int shard, bool for_training,
               const PageConsumer& use) {
  const proto::Values& head = answer.envelope.values();
  if (std::ranges::count(head.page_shards(), shard) == 0) {
    fail(ErrorCode::kBadData, "a server left shard {} of {} out of its answer", shard,
         quote(table.name));
  }
  for_each_page_in(head, answer.tensors, for_training, shard, [&](const TablePage& page) {
    check_page(page, table.dtype, table.shape[1]);
    use(page);
  });
}

// Returns what each gradient is multiplied by when the clips are applied in turn.
std::vector<double> clip_factors(const std::vector<SquaredNorm>& norms,
                                 const std::vector<NormClip>& clips) {
  std::vector<double> factors(norms.size(), 1);
  for (const NormClip& clip : clips) {
    double squares = 0;
    for (const size_t i : clip.gradients) {
      if (factors[i] != 0) squares += norms[i].value() * factors[i] * factors[i];
    }
    const double factor = clip.max_norm / std::max(std::sqrt(squares), clip.max_norm);
    for (const size_t i : clip.gradients) factors[i] *= factor;
  }
  return factors;
}

}  // namespace

Communicator::Communicator(Job job, int rank, std::shared_ptr<const Cancellation> cancellation,
                           const ConnectToServers& connect, bool uses_bfloat16)
    : client_(std::move(job), rank, std::move(cancellation), connect),
      uses_bfloat16_(uses_bfloat16) {
  // A first request tells every server that this rank has begun, so that its loss ends the job.
  Message first;
  read_request(first).set_server_instances_hash(client_.server_instances_hash());
  const std::vector<Message> answers =
      client_.exchange(std::vector(client_.server_count(), first), proto::Envelope::kValues);
  past_collectives_ = answers.front().envelope.values().past_collectives();
}

void Communicator::read(std::span<const DenseRead> dense, std::span<const RowsRead> lookups) {
  read_now(dense, lookups, /*is_for_step=*/false);
}

void Communicator::read_for_step(std::span<const DenseRead> dense,
                                 std::span<const RowsRead> lookups) {
  if (ahead_ && ahead_->is_for(dense, lookups)) {
    const ParameterRead read = *std::move(ahead_);
    ahead_.reset();
    take_all(accept(client_.finish_exchange()), read, dense, lookups);
    is_push_due_ = true;
  } else if (early_rows_ && early_rows_->is_for({}, lookups)) {
    const ParameterRead rows = *std::move(early_rows_);
    early_rows_.reset();
    correct_early_rows(rows, dense, lookups);
  } else {
    read_now(dense, lookups, /*is_for_step=*/true);
  }
}

void Communicator::read_ahead(std::span<const DenseRead> dense, std::span<const RowsRead> lookups) {
  if (shares_memory_with_all_) return;
  ahead_.emplace(dense, lookups, client_.server_count(), uses_bfloat16_);
  client_.begin_exchange(std::exchange(held_push_, {}), read_requests(*ahead_),
                         proto::Envelope::kValues, Client::Timing::kJustInTime);
}

void Communicator::read_rows_early(std::span<const RowsRead> lookups) {
  // Fewer bytes take less time on a network than one more message does.
  constexpr size_t kLeastStreamedBytes = 64 << 10;
  // A new primary would not have the rows that were read early.
  if (lookups.empty() || job().replicas > 1 || streamed_row_bytes_ < kLeastStreamedBytes ||
      !client_.allows_optional_exchange())
    return;
  ahead_.reset();
  early_rows_ = ParameterRead({}, lookups, client_.server_count(), /*dense_in_bfloat16=*/false);
  std::vector<Message> requests = read_requests(*early_rows_);
  for (Message& request : requests) read_request(request).set_is_early(true);
  client_.begin_exchange({}, std::move(requests), proto::Envelope::kValues,
                         Client::Timing::kAtOnce);
}

void Communicator::begin_read(std::span<const RowsRead> lookups) {
  if (ahead_ || !held_push_.empty() || (early_rows_ && early_rows_->is_for({}, lookups))) return;
  early_rows_.reset();
  ahead_ = ParameterRead({}, lookups, client_.server_count(), /*dense_in_bfloat16=*/false);
  client_.begin_exchange({}, read_requests(*ahead_), proto::Envelope::kValues,
                         Client::Timing::kAtOnce);
}

void Communicator::correct_early_rows(const ParameterRead& rows, std::span<const DenseRead> dense,
                                      std::span<const RowsRead> lookups) {
  take_all(accept(client_.finish_exchange()), rows, {}, lookups);
  const ParameterRead rest(dense, {}, client_.server_count(), uses_bfloat16_);
  std::vector<Message> requests = read_requests(rest, /*corrects_rows=*/true);
  for (Message& request : requests) read_request(request).set_is_for_step(true);
  Answers answers = accept(client_.exchange(std::move(requests), proto::Envelope::kValues));
  rest.take_dense(answers, dense);
  rows.take_corrections(answers, lookups);
}

void Communicator::read_now(std::span<const DenseRead> dense, std::span<const RowsRead> lookups,
                            bool is_for_step) {
  if (is_push_due_) post_held_push();
  // A push that goes out behind this read must be seen by the next.
  if (!held_push_.empty()) ahead_.reset();
  const ParameterRead read(dense, lookups, client_.server_count(), is_for_step && uses_bfloat16_);
  std::vector<Message> requests = read_requests(read);
  for (Message& request : requests) read_request(request).set_is_for_step(is_for_step);
  take_all(accept(client_.exchange(std::move(requests), proto::Envelope::kValues,
                                   std::exchange(held_push_, {}))),
           read, dense, lookups);
}

// A server that is asked for nothing must answer too, or pushes could pile up on it.
std::vector<Message> Communicator::read_requests(const ParameterRead& read,
                                                 bool corrects_rows) const {
  std::vector<Message> requests(client_.server_count());
  for (Message& request : requests) read_request(request);
  if (progress_) *read_request(requests.front()).mutable_progress() = *progress_;
  read.ask(requests, corrects_rows);
  return requests;
}

// Notes how the answers to a read came, and the other trainers' progress, which server 0's has.
Answers Communicator::accept(std::vector<Message> answers) {
  shares_memory_with_all_ = std::ranges::all_of(answers, &Message::came_through_shared_memory);
  const auto& progress = answers.front().envelope.values().progress();
  progress_by_rank_.assign(progress.begin(), progress.end());
  return Answers(std::move(answers));
}

void Communicator::take_all(Answers answers, const ParameterRead& read,
                            std::span<const DenseRead> dense, std::span<const RowsRead> lookups) {
  read.take_dense(answers, dense);
  if (lookups.empty()) return;
  read.take_rows(answers, lookups);
  streamed_row_bytes_ = 0;
  for (int server = 0; server < client_.server_count(); ++server) {
    if (!answers.of(server).came_through_shared_memory)
      streamed_row_bytes_ += read.row_bytes_from(server);
  }
}

// The shards are of about one size, so each round trip tells how many the next can take.
void Communicator::read_shards(const PlacedParameter& table, std::span<const int> shards,
                               TableContents contents, const PageConsumer& use) {
  constexpr size_t kBytesAtOnce = 4 << 20;
  constexpr size_t kMostGrowth = 8;
  const ShardMap map(table.var, client_.server_count());
  const bool for_training = contents == TableContents::kTrainingState;
  for (size_t count = 1; !shards.empty();) {
    const std::span<const int> batch = shards.first(std::min(count, shards.size()));
    shards = shards.subspan(batch.size());
    std::vector<Message> requests(client_.server_count());
    for (const int shard : batch) {
      const int server = map.server_of(shard);
      proto::Read::Shards& asked = *read_request(requests[server]).mutable_shards();
      asked.set_parameter(table.pieces[server].position);
      asked.set_for_training(for_training);
      asked.add_numbers(shard);
    }
    const std::vector<Message> answers =
        client_.exchange(std::move(requests), proto::Envelope::kValues);
    size_t bytes = 1;
    for (const Message& answer : answers) {
      for (const Tensor& tensor : answer.tensors) bytes += bytes_of(tensor).size();
    }
    for (const int shard : batch)
      use_pages(answers[map.server_of(shard)], table.var, shard, for_training, use);
    count = std::clamp<size_t>(count * kBytesAtOnce / bytes, 1, count * kMostGrowth);
  }
}

void Communicator::assign(const PlacedParameter& variable, const Value& value,
                          bool precedes_resume) {
  Message head;
  proto::Assign& assign = *head.envelope.mutable_assign();
  assign.set_step(counters_.step);
  assign.set_identity(identity_of(variable, value));
  assign.set_precedes_resume(precedes_resume);
  assign.set_collectives(counters_.collectives);
  std::vector<Message> requests(client_.server_count(), head);
  const bool is_table = variable.var.kind == VarKind::kTable;
  if (is_table) owners_.group(variable.var, value.rows.ids);
  for (const ParameterPiece& piece : variable.pieces) {
    Message& request = requests[piece.server];
    request.envelope.mutable_assign()->add_pieces(piece.position);
    if (is_table) {
      request.tensors = {owners_.part_of(value.rows.ids, piece.server),
                         owners_.part_of(value.rows.values, piece.server)};
    } else {
      request.tensors.push_back(slice_rows(value.tensor, piece.first_row, piece.rows));
    }
  }
  client_.exchange(std::move(requests), proto::Envelope::kValues);
}

void Communicator::load(const std::filesystem::path& folder) {
  Message request;
  proto::Assign& assign = *request.envelope.mutable_assign();
  assign.set_step(counters_.step);
  assign.set_identity(hash_text(folder.native(), counters_.collectives));
  assign.set_collectives(counters_.collectives);
  assign.set_folder(folder.native());
  client_.exchange(std::vector(client_.server_count(), request), proto::Envelope::kValues);
}

uint64_t Communicator::identity_of(const PlacedParameter& variable, const Value& value) {
  uint64_t hash = hash_text(variable.var.name, counters_.collectives);
  for (const Tensor* tensor : {&value.tensor, &value.rows.ids, &value.rows.values}) {
    if (tensor->defined())
      hash = hash_bytes(bytes_of(*tensor).data(), bytes_of(*tensor).size(), hash);
  }
  const int64_t count = ++assignment_counts_[hash];
  return hash_bytes(&count, sizeof count, hash);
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
  post_held_push();
  is_push_due_ = false;
  Message head;
  proto::Push& push = *head.envelope.mutable_push();
  push.set_step(counters_.step);
  push.set_number(counters_.pushes++);
  push.set_examples(result.examples);
  push.set_program(result.program);
  push.set_merged(result.batches - 1);
  push.set_local_steps(result.local_steps);
  push.set_dense_in_bfloat16(uses_bfloat16_);
  push.set_is_sum(result.is_sum);
  push.set_awaits_clip(!result.clips.empty());
  if (job().mode == Mode::kSync) assignment_counts_.clear();
  std::vector<Message> requests(client_.server_count(), head);
  for (const auto& [parameter, value] : result.gradients) {
    const bool is_table = parameter->var.kind == VarKind::kTable;
    if (is_table) owners_.group(parameter->var, value->rows.ids);
    for (const ParameterPiece& piece : parameter->pieces) {
      std::vector<Tensor>& payload = requests[piece.server].tensors;
      if (!is_table) {
        const Tensor block = slice_rows(value->tensor, piece.first_row, piece.rows);
        payload.push_back(uses_bfloat16_ ? packed_in_bfloat16(block) : block);
        continue;
      }
      const auto own = [&](const Tensor& all) { return owners_.part_of(all, piece.server); };
      const SparseRows& rows = value->rows;
      requests[piece.server].envelope.mutable_push()->add_table_examples(
          rows.examples / static_cast<double>(result.batches));
      append_sparse_gradient({own(rows.ids), own(rows.values), own(rows.counts)}, payload);
    }
  }
  held_push_ = std::move(requests);
  ++counters_.step;
}

void Communicator::send_held_push() {
  ahead_.reset();
  post_held_push();
}

void Communicator::post_held_push() {
  if (!held_push_.empty()) client_.post(std::exchange(held_push_, {}));
}

void Communicator::push(const StepResult& result) {
  push_later(result);
  send_held_push();
  if (!result.clips.empty()) clip(result);
}

void Communicator::clip(const StepResult& result) {
  std::vector<std::vector<size_t>> gradients_by_server(client_.server_count());
  for (size_t i = 0; i < result.gradients.size(); ++i) {
    for (const ParameterPiece& piece : result.gradients[i].parameter->pieces)
      gradients_by_server[piece.server].push_back(i);
  }
  Message request;
  read_request(request).set_squared_norms(true);
  read_request(request).set_is_for_step(true);
  Answers answers(
      client_.exchange(std::vector(client_.server_count(), request), proto::Envelope::kValues));
  const VarDesc layout{
      .name = "the norms", .dtype = kInt64, .shape = {kUnknownDim, SquaredNorm::kDigits}};
  std::vector<SquaredNorm> norms(result.gradients.size());
  for (int server = 0; server < client_.server_count(); ++server) {
    const std::vector<size_t>& held = gradients_by_server[server];
    const Tensor digits = answers.next(server, layout, std::ssize(held));
    for (size_t row = 0; row < held.size(); ++row)
      norms[held[row]].add_digits(digits.values<int64_t>().subspan(row * SquaredNorm::kDigits));
  }

  const std::vector<double> factors = clip_factors(norms, result.clips);
  std::vector<Message> clips(client_.server_count());
  for (int server = 0; server < client_.server_count(); ++server) {
    proto::Clip& own = *clips[server].envelope.mutable_clip();
    own.set_step(counters_.step);
    for (const size_t i : gradients_by_server[server]) own.add_factors(factors[i]);
  }
  client_.post(std::move(clips));
}

void Communicator::barrier() { collective(proto::Collective::BARRIER, {}); }

std::vector<Tensor> Communicator::all_gather(const Tensor& own) {
  return collective(proto::Collective::ALL_GATHER, {own});
}

std::vector<Tensor> Communicator::all_to_all(std::vector<Tensor> for_each_rank,
                                             bool is_repeatable) {
  return collective(
      is_repeatable ? proto::Collective::ALL_TO_ALL : proto::Collective::UNREPEATED_ALL_TO_ALL,
      std::move(for_each_rank));
}

void Communicator::sweep(const TableSweep& sweep) {
  collective(proto::Collective::SHRINK, {}, sweep_message(sweep));
}

proto::Read& Communicator::read_request(Message& message) const {
  message.envelope.mutable_read()->set_step(counters_.step);
  return *message.envelope.mutable_read();
}

std::vector<Tensor> Communicator::collective(proto::Collective::Kind kind, std::vector<Tensor> own,
                                             const proto::Collective::Shrink& shrink) {
  assignment_counts_.clear();
  progress_.reset();
  progress_by_rank_.clear();
  Message request;
  request.envelope.mutable_collective()->set_number(counters_.collectives);
  if (kind != proto::Collective::UNREPEATED_ALL_TO_ALL) ++counters_.collectives;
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
