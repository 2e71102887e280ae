#include "flotilla/trainer/parameters/grpc/parameter_read.h"

#include <algorithm>
#include <cstring>

#include "flotilla/pserver/protocol/payload.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {

Tensor Answers::next(int server, const VarDesc& var, int64_t rows, bool in_bfloat16) {
  std::vector<Tensor>& tensors = messages_[server].tensors;
  if (taken_[server] == tensors.size())
    fail(ErrorCode::kBadData, "server {} left {} out of its answer", server, quote(var.name));
  Shape shape = var.shape;
  shape[0] = rows;
  Tensor tensor = std::move(tensors[taken_[server]++]);
  if (in_bfloat16) tensor = unpacked_from_bfloat16(tensor, var.dtype, shape);
  expect_tensor(tensor, var.dtype, shape, "a server's answer");
  return tensor;
}

ParameterRead::ParameterRead(std::span<const DenseRead> dense, std::span<const RowsRead> lookups,
                             int servers, bool dense_in_bfloat16)
    : dense_in_bfloat16_(dense_in_bfloat16) {
  for (const DenseRead& read : dense) parameters_.push_back(read.parameter);
  for (const RowsRead& read : lookups) {
    lookups_.push_back({read.table, *read.ids, read.absent_is_zero, IdsByServer(servers)});
    lookups_.back().owners.group(read.table->var, *read.ids);
  }
}

bool ParameterRead::is_for(std::span<const DenseRead> dense,
                           std::span<const RowsRead> lookups) const {
  return std::ranges::equal(parameters_, dense, {}, {}, &DenseRead::parameter) &&
         std::ranges::equal(lookups_, lookups, [](const Lookup& asked, const RowsRead& wanted) {
           return asked.table == wanted.table && asked.absent_is_zero == wanted.absent_is_zero &&
                  have_same_bits(asked.ids, *wanted.ids);
         });
}

void ParameterRead::ask(std::span<Message> requests, bool corrects_rows) const {
  for (Message& request : requests) {
    request.envelope.mutable_read()->set_dense_in_bfloat16(dense_in_bfloat16_);
    request.envelope.mutable_read()->set_corrects_rows(corrects_rows);
  }
  for (const PlacedParameter* parameter : parameters_) {
    for (const ParameterPiece& piece : distinct_pieces(*parameter))
      requests[piece.server].envelope.mutable_read()->add_dense(piece.position);
  }
  if (corrects_rows) return;
  for (const Lookup& lookup : lookups_) {
    for (const ParameterPiece& piece : lookup.table->pieces) {
      Message& request = requests[piece.server];
      proto::Read::Lookup& asked = *request.envelope.mutable_read()->add_lookups();
      asked.set_parameter(piece.position);
      asked.set_absent_is_zero(lookup.absent_is_zero);
      request.tensors.push_back(lookup.owners.part_of(lookup.ids, piece.server));
    }
  }
}

void ParameterRead::take_dense(Answers& answers, std::span<const DenseRead> dense) const {
  for (const auto& [parameter, whole] : dense) {
    const VarDesc& var = parameter->var;
    if (distinct_pieces(*parameter).size() == 1) {
      const int server = parameter->pieces.front().server;
      *whole = answers.next(server, var, var.shape[0], dense_in_bfloat16_);
      continue;
    }
    auto to = overwrite_bytes(*whole, var.dtype, var.shape).begin();
    for (const ParameterPiece& piece : parameter->pieces) {
      const Tensor part = answers.next(piece.server, var, piece.rows, dense_in_bfloat16_);
      to = std::ranges::copy(bytes_of(part), to).out;
    }
  }
}

void ParameterRead::take_rows(Answers& answers, std::span<const RowsRead> lookups) const {
  for (size_t i = 0; i < lookups.size(); ++i) {
    const IdsByServer& owners = lookups_[i].owners;
    std::vector<Tensor> parts(owners.servers());
    for (int server = 0; server < owners.servers(); ++server)
      parts[server] = answers.next(server, lookups[i].table->var, owners.count_of(server));
    owners.join(parts, *lookups[i].rows);
  }
}

void ParameterRead::take_corrections(Answers& answers, std::span<const RowsRead> lookups) const {
  const VarDesc list{.name = "the changed rows", .dtype = kInt64, .shape = {kUnknownDim}};
  for (size_t i = 0; i < lookups.size(); ++i) {
    const IdsByServer& owners = lookups_[i].owners;
    Tensor& rows = *lookups[i].rows;
    auto* to = static_cast<std::byte*>(elements_to_change(rows, rows.dtype(), nullptr));
    const size_t bytes = row_bytes(rows);
    for (int server = 0; server < owners.servers(); ++server) {
      const Tensor positions = answers.next(server, list, kUnknownDim);
      const Tensor changed = answers.next(server, lookups[i].table->var, positions.size());
      const std::byte* from = bytes_of(changed).data();
      for (const int64_t position : positions.values<int64_t>()) {
        if (position < 0 || position >= owners.count_of(server))
          fail(ErrorCode::kBadData, "server {} corrected a row that was not read", server);
        std::memcpy(to + owners.position_of(server, position) * bytes,
                    std::exchange(from, from + bytes), bytes);
      }
    }
  }
}

size_t ParameterRead::row_bytes_from(int server) const {
  size_t bytes = 0;
  for (const Lookup& lookup : lookups_) {
    const VarDesc& table = lookup.table->var;
    bytes += lookup.owners.count_of(server) * table.shape[1] * element_size(table.dtype);
  }
  return bytes;
}

}  // namespace flotilla
