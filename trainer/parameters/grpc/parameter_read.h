#pragma once

#include <span>
#include <vector>

#include "flotilla/pserver/protocol/message.h"
#include "flotilla/trainer/parameters/grpc/ids_by_server.h"
#include "flotilla/trainer/parameters/parameter_service.h"

namespace flotilla {

// Hands out the tensors of the servers' answers in order, and checks each.
class Answers {
 public:
  explicit Answers(std::vector<Message> messages)
      : messages_(std::move(messages)), taken_(messages_.size()) {}

  // Returns the next tensor, which must be this many rows of the variable, or with kUnknownDim any
  // number.
  Tensor next(int server, const VarDesc& var, int64_t rows, bool in_bfloat16 = false);

  const Message& of(int server) const { return messages_[server]; }

 private:
  std::vector<Message> messages_;
  std::vector<size_t> taken_;
};

// One read of dense parameters and of tables' rows. It says what to ask each server for, and then
// puts their answers together. The results go to lists that must equal those it was made from.
class ParameterRead {
 public:
  ParameterRead(std::span<const DenseRead> dense, std::span<const RowsRead> lookups, int servers,
                bool dense_in_bfloat16);

  bool is_for(std::span<const DenseRead> dense, std::span<const RowsRead> lookups) const;

  // Adds to each server's Read. With `corrects_rows` it sends no ids, and asks how the rows of an
  // earlier Read have changed.
  void ask(std::span<Message> requests, bool corrects_rows = false) const;

  // An answer has the dense parameters first.
  void take_dense(Answers& answers, std::span<const DenseRead> dense) const;
  void take_rows(Answers& answers, std::span<const RowsRead> lookups) const;
  void take_corrections(Answers& answers, std::span<const RowsRead> lookups) const;

  // Returns the size of the rows that are read from this server.
  size_t row_bytes_from(int server) const;

 private:
  struct Lookup {
    const PlacedParameter* table;
    Tensor ids;
    bool absent_is_zero;
    IdsByServer owners;
  };

  bool dense_in_bfloat16_;
  std::vector<const PlacedParameter*> parameters_;
  std::vector<Lookup> lookups_;
};

}  // namespace flotilla
