#include "flotilla/runtime/parallel/remote_reads.h"

#include <algorithm>

#include "flotilla/runtime/execution/feed_fetch_ops.h"
#include "flotilla/runtime/tensor/tensor_access.h"

namespace flotilla {
namespace {

std::string name_in_piece(const std::string& name, size_t piece) {
  return fmt::format("{}@PIECE{}", name, piece);
}

// The ops that lead to the ids also stay in the step, so both copies must give the same result. A
// user's op may draw samples, and each place has random numbers of its own.
bool is_repeatable(const OpDesc& op) {
  const OpDef& definition = op_registry().find(op.type);
  return !definition.is_custom && !definition.has_side_effect && !op.type.ends_with("_random");
}

bool is_same_feed(const Tensor& one, const Tensor& other) {
  // A batch that was listed ahead usually comes again in the same memory.
  return one.defined() && other.defined() && have_same_bits(one, other) &&
         (&one.offsets() == &other.offsets() || one.offsets() == other.offsets());
}

}  // namespace

RemoteReads::RemoteReads(Program program, Scope scope, ThreadTeam& team)
    : program_(std::move(program)), scope_(std::move(scope)), team_(team) {}

void RemoteReads::take_from(BlockDesc& block) {
  const auto is_stored = [&](const std::string& name) { return var_in(block, name).persistable; };
  NameSet from_feed;  // The variables that depend on nothing but the feed.
  NameSet used;
  NameSet ids;
  const auto is_from_feed = [&](const std::string& name) { return from_feed.contains(name); };
  const auto is_used = [&](const std::string& name) { return used.contains(name); };
  std::vector<bool> stays(block.ops.size(), true);
  for (size_t at = 0; at < block.ops.size(); ++at) {
    const OpDesc& op = block.ops[at];
    const Names inputs = all_inputs(op);
    const Names outputs = all_outputs(op);
    const bool needs_only_feed = op.type == "feed" || std::ranges::all_of(inputs, is_from_feed);
    if (!op_registry().find(op.type).is_remote_read) {
      if (needs_only_feed && is_repeatable(op) && std::ranges::none_of(outputs, is_stored))
        from_feed.insert(outputs.begin(), outputs.end());
    } else if (needs_only_feed && std::ranges::none_of(outputs, is_used)) {
      stays[at] = false;
      reads_.push_back(op);
      ids.insert(inputs.begin(), inputs.end());
      std::ranges::remove_copy_if(outputs, std::back_inserter(rows_), is_stored);
    }
    used.insert(inputs.begin(), inputs.end());
    used.insert(outputs.begin(), outputs.end());
  }
  if (reads_.empty()) return;

  listing_.vars = block.vars;
  ids_.insert(ids_.end(), ids.begin(), ids.end());
  const std::vector<bool> computes_ids = ops_needed(block, ids);
  for (size_t at = 0; at < block.ops.size(); ++at) {
    if (!computes_ids[at]) continue;
    const OpDesc& op = listing_.ops.emplace_back(block.ops[at]);
    const Names outputs = all_outputs(op);
    if (op.type == "feed") feeds_.push_back(outputs.front());
    if (std::ranges::none_of(outputs, [&](const std::string& name) { return ids.contains(name); }))
      continue;
    stays[at] = false;
    lists_.insert(lists_.end(), outputs.begin(), outputs.end());
  }
  keep_ops(block, stays);
  prepared_.clear();
  prepared_reads(1, /*is_ahead=*/false);
}

Names RemoteReads::results() const {
  Names names = lists_;
  names.insert(names.end(), rows_.begin(), rows_.end());
  return names;
}

void RemoteReads::run(const std::vector<Feed>& pieces) {
  if (reads_.empty()) return;
  list_ids(pieces);
  reads_with_ids(/*is_ahead=*/false).run();
}

void RemoteReads::give_results(size_t piece, PreparedBlock& block, size_t first) {
  for (const std::string& name : lists_)
    block.given(first++).tensor = listed_[piece].lists.at(name);
  for (const std::string& name : rows_) {
    block.given(first++).tensor =
        prepared_.at({listed_.size(), false}).value(name_in_piece(name, piece)).tensor;
  }
}

void RemoteReads::run_ahead(const std::vector<Feed>& pieces) {
  if (reads_.empty()) return;
  list_ids(pieces);
  // A trainer has at most one round trip under way.
  if (PreparedBlock& reads = reads_with_ids(/*is_ahead=*/true); reads.ops().size() == 1)
    reads.run();
}

// A piece whose ids were listed ahead is not listed again.
void RemoteReads::list_ids(const std::vector<Feed>& pieces) {
  listed_.resize(ids_.empty() ? 1 : pieces.size());
  while (listers_.size() < listed_.size())
    listers_.emplace_back(listing_, program_, scope_, feed_source_names(feeds_), 0);
  team_.run(static_cast<int>(listed_.size()), [&](int piece) {
    std::vector<Tensor> given;
    for (const std::string& name : feeds_) given.push_back(pieces[piece].at(name));
    PieceIds& own = listed_[piece];
    if (!own.lists.empty() && std::ranges::equal(given, own.feeds, is_same_feed)) return;
    PreparedBlock& lister = listers_[piece];
    for (size_t i = 0; i < given.size(); ++i) lister.given(i).tensor = given[i];
    lister.run();
    own.feeds = std::move(given);
    for (const std::string& name : lists_) own.lists[name] = lister.value(name).tensor;
  });
}

// Each piece has its own copy of a read that takes ids. A rewrite then joins all the reads.
PreparedBlock& RemoteReads::prepared_reads(size_t pieces, bool is_ahead) {
  if (const auto found = prepared_.find({pieces, is_ahead}); found != prepared_.end())
    return found->second;
  BlockDesc block{listing_.vars, {}};
  Names given;
  for (size_t piece = 0; piece < pieces; ++piece) {
    for (const std::string& name : ids_) given.push_back(name_in_piece(name, piece));
    for (OpDesc op : reads_) {
      if (piece != 0 && all_inputs(op).empty()) continue;
      for (Slots* slots : {&op.inputs, &op.outputs}) {
        for (auto& [slot, names] : *slots) {
          for (std::string& name : names) {
            VarDesc var = var_in(block, name);
            if (var.persistable) continue;
            name = var.name = name_in_piece(name, piece);
            block.vars.emplace(name, std::move(var));
          }
        }
      }
      op.attrs[kReadsAhead] = is_ahead;
      block.ops.push_back(std::move(op));
    }
  }
  std::ranges::stable_partition(block.ops, [](const OpDesc& op) { return all_inputs(op).empty(); });
  return prepared_.try_emplace({pieces, is_ahead}, std::move(block), program_, scope_, given, 0)
      .first->second;
}

PreparedBlock& RemoteReads::reads_with_ids(bool is_ahead) {
  PreparedBlock& reads = prepared_reads(listed_.size(), is_ahead);
  size_t next = 0;
  for (const PieceIds& piece : listed_) {
    for (const std::string& name : ids_) reads.given(next++).tensor = piece.lists.at(name);
  }
  return reads;
}

}  // namespace flotilla
