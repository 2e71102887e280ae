#pragma once

#include <deque>
#include <map>

#include "flotilla/runtime/execution/prepared_block.h"

namespace flotilla {

// The ops with which a step begins by reading from servers. Taken out of the step, they can read
// for all of its threads in one round trip, and can ask for the next step's values early.
//
// It takes a read whose ids come from the feed alone, together with the op that lists those ids.
// The rest of the step gets their results as given values. Use it from one thread at a time.
class RemoteReads {
 public:
  // The team finds the ids of a batch's pieces, and must outlive this.
  RemoteReads(Program program, Scope scope, ThreadTeam& team);

  // Moves the block's reads here. All blocks must have the same variables. Call it before the block
  // is prepared, since it makes the scope's variables that the reads write.
  void take_from(BlockDesc& block);

  // Returns the temporaries that the blocks no longer compute.
  Names results() const;

  // Returns the feeds that the ids are computed from.
  const Names& feeds() const { return feeds_; }

  // Reads for all of a batch's pieces.
  void run(const std::vector<Feed>& pieces);

  // Sets the block's given values, from number `first` on, to one piece's results of the last run.
  void give_results(size_t piece, PreparedBlock& block, size_t first);

  // Starts on the reads that the next `run` is expected to make. Call it after `give_results`.
  void run_ahead(const std::vector<Feed>& pieces);

 private:
  // One piece's feeds, and the results of `listing_` for them.
  struct PieceIds {
    std::vector<Tensor> feeds;
    std::map<std::string, Tensor> lists;
  };

  void list_ids(const std::vector<Feed>& pieces);
  PreparedBlock& prepared_reads(size_t pieces, bool is_ahead);
  PreparedBlock& reads_with_ids(bool is_ahead);

  Program program_;
  Scope scope_;
  ThreadTeam& team_;
  BlockDesc listing_;  // The ops that compute the ids from the feeds.
  std::vector<OpDesc> reads_;
  Names feeds_;
  Names lists_;  // The results of `listing_` that the reads or the blocks use.
  Names ids_;    // Those of them that the reads use.
  Names rows_;   // The temporaries that the reads write.

  std::deque<PreparedBlock> listers_;  // One for each piece.
  std::vector<PieceIds> listed_;       // Of the pieces that were last passed in.
  // By the number of pieces, and by whether they only start the reads.
  std::map<std::pair<size_t, bool>, PreparedBlock> prepared_;
};

}  // namespace flotilla
