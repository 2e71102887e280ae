/* How the members of one view agree on the next. It is Paxos with the quorums of
 * pserver/membership/view.h, and pserver/membership/agreement.cc follows it.
 *
 * Servers 0 and 1 each suspect the other, and propose a view without it. Any message may be late or
 * lost. Spin checks that they never choose different views, so no partition gets two primaries.
 *
 * Partition p is on servers p and p + 1, round the ring. With -DHALF_IS_ENOUGH the rule for quorums
 * is too weak, and Spin must find that. */

#ifndef SERVERS
#define SERVERS 2
#endif
#define MEMBERS 4 /* The servers come first, and the rest are trainers. */
#define BALLOTS 3

#define has(set, member) (((set) >> (member)) & 1)
#define size(set) (has(set, 0) + has(set, 1) + has(set, 2) + has(set, 3))
#define replicas_in(set, p) (has(set, (p) % SERVERS) + has(set, ((p) + 1) % SERVERS))
#define has_every_partition(set) \
  (replicas_in(set, 0) > 0 && replicas_in(set, 1) > 0 && replicas_in(set, 2) > 0)
#define has_a_whole_partition(set) \
  (replicas_in(set, 0) == 2 || replicas_in(set, 1) == 2 || replicas_in(set, 2) == 2)
#ifdef HALF_IS_ENOUGH
#define is_majority(set) (2 * size(set) >= MEMBERS)
#else
#define is_majority(set) (2 * size(set) + has(set, 0) > MEMBERS)
#endif
#define is_quorum(set) \
  (has_every_partition(set) && (has_a_whole_partition(set) || is_majority(set)))

byte promised[MEMBERS];
byte accepted_ballot[MEMBERS];
byte accepted_view[MEMBERS];
byte last_ballot;
byte chosen;

inline hear_promise(member) {
  promised[member] = ballot;
  voters = voters | (1 << member);
  if
  :: accepted_ballot[member] > highest ->
     highest = accepted_ballot[member];
     view = accepted_view[member]
  :: else
  fi
}

inline hear_acceptance(member) {
  promised[member] = ballot;
  accepted_ballot[member] = ballot;
  accepted_view[member] = view;
  voters = voters | (1 << member)
}

#define can_promise(member) (!has(voters, member) && promised[member] < ballot)
#define can_accept(member) (!has(voters, member) && promised[member] <= ballot)

active [2] proctype Proposer() {
  byte ballot, view, highest, voters;

end_idle:
  atomic {
    last_ballot < BALLOTS;
    last_ballot++;
    ballot = last_ballot;
    view = _pid + 1;
    highest = 0;
    voters = 0
  }
  do
  :: atomic { can_promise(0); hear_promise(0) }
  :: atomic { can_promise(1); hear_promise(1) }
  :: atomic { can_promise(2); hear_promise(2) }
  :: atomic { can_promise(3); hear_promise(3) }
  :: atomic { is_quorum(voters); voters = 0; break }
  :: goto end_idle
  od;
  do
  :: atomic { can_accept(0); hear_acceptance(0) }
  :: atomic { can_accept(1); hear_acceptance(1) }
  :: atomic { can_accept(2); hear_acceptance(2) }
  :: atomic { can_accept(3); hear_acceptance(3) }
  :: atomic { is_quorum(voters); assert(chosen == 0 || chosen == view); chosen = view; break }
  :: goto end_idle
  od
}
