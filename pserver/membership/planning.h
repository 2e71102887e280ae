// What a leader proposes for the next view. Each function edits one part of the draft. None is
// needed for safety, except that no partition may lose its last copy.
#pragma once

#include <optional>

#include "flotilla/pserver/membership/view_draft.h"

namespace flotilla {

// Returns view 1, in which each server holds its own partition, once every server is there and
// none of them knows a view. Server 0 makes it without a vote.
std::optional<proto::View> first_view(const Job& job, const Peers& peers, MemberId self);

// Returns nothing if the current view need not change.
std::optional<proto::View> plan_next_view(const Job& job, const proto::View& view,
                                          const Peers& peers, LastingConditions& conditions);

// These are that function's parts, in order.
void note_finished_copies(ViewDraft& draft);
void note_ended_slices(ViewDraft& draft);
void remove_members(ViewDraft& draft);
void admit_members(ViewDraft& draft);
void begin_copies(ViewDraft& draft);
void assign_slices(ViewDraft& draft);

// These two take a member's work from it, when it is removed. A server's partitions must each have
// another copy.
bool has_other_copies(const proto::View& view, int server);
void remove_replicas(ViewDraft& draft, int server);
void revoke_slices(ViewDraft& draft, MemberId trainer);

}  // namespace flotilla
