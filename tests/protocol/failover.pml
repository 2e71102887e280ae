/* One partition's chain of replicas, and one slice that pushes to it, while the view changes.
 * pserver/replication/chain_link.cc and pserver/client/partition_session.cc follow it.
 *
 * Views are chosen one after another, as agreement.pml shows. Every process learns of them as late
 * as it likes, and may skip some. A fault is a crash, the removal of a server that is only slow, or
 * a move of the slice whose old owner carries on. A server that was removed joins again as a copy.
 *
 * Spin checks three things:
 *   No lost update: what a slice has been told is done is on every replica that is in sync, once.
 *   No two owners:  an update is never acknowledged with two different contents, and no replica
 *                   takes one from a slice's old owner after one from its new owner.
 *   No deadlock:    in the end the slice's owner has had every update acknowledged.
 *
 * -DANSWER_AT_ONCE and -DREADY_AT_ONCE each leave out a wait, and Spin must find that. */

#define SERVERS 3
#define UPDATES 2
#ifndef FAULTS
#define FAULTS 1
#endif
#define NONE SERVERS

typedef View {
  byte number;
  byte joined[SERVERS]; /* The view in which a server joined the chain, which orders it, or 0. */
  byte copying;         /* The last server, if it is not yet in sync. */
  byte slice_term       /* Whose the slice is: that of its first owner, or of its second. */
}

/* A replica's updates. Bit i of `contents` tells which owner computed update i + 1. */
typedef Log { byte length; byte contents }

typedef Server {
  View view;
  Log log;
  bool is_down;
  bool has_state;
  byte before;        /* Its neighbours in the chain. */
  byte after;
  byte after_joined;
  bool has_sent_copy;
  bool has_copy_ack;
  byte sent;
  byte acknowledged;
  byte newest_term;
  byte request_term;  /* The request that it has yet to answer. */
  byte request
}

/* What is on its way down the chain from one server: the log up to some entry. */
typedef Wire { byte to; byte joined; byte view; bool is_copy; Log log }

/* A server may be the primary twice, so an owner knows its primary by when that joined. */
typedef Owner { byte view; byte primary; byte done; bool has_sent }

View latest;
Server server[SERVERS];
Wire wire[SERVERS];
Owner owner[2];
Log acknowledged; /* All that any owner has been told is done. */
byte faults;
hidden byte i, found;

#define me server[s]
#define mask(length) ((1 << (length)) - 1)
#define is_in_sync(view, s) (view.joined[s] != 0 && view.copying != s)
#define is_sound(s) (is_in_sync(latest, s) && !server[s].is_down)
#define has_other_copy(s) (is_sound((s + 1) % SERVERS) || is_sound((s + 2) % SERVERS))
#define is_primary(s) (is_in_sync(me.view, s) && me.before == NONE)
#define awaits_successor(s) (me.after != NONE && (me.view.copying != me.after || me.has_sent_copy))
#define committed(s) (awaits_successor(s) -> me.acknowledged : me.log.length)

/* These set `found` to the first server that joined after a view, or the last before it. */
inline first_after(since) {
  found = NONE;
  for (i : 0 .. SERVERS - 1) {
    if
    :: latest.joined[i] > since &&
       (found == NONE || latest.joined[i] < latest.joined[found]) -> found = i
    :: else
    fi
  }
}

inline last_before(since) {
  found = NONE;
  for (i : 0 .. SERVERS - 1) {
    if
    :: latest.joined[i] != 0 && latest.joined[i] < since &&
       (found == NONE || latest.joined[i] > latest.joined[found]) -> found = i
    :: else
    fi
  }
}

inline learn(s) {
  if
  :: me.view.joined[s] != latest.joined[s] ->
     me.has_state = false;
     me.log.length = 0;
     me.log.contents = 0;
     me.acknowledged = 0;
     me.newest_term = 0;
     me.request = 0;
     me.after_joined = 0
  :: else
  fi;
  me.view.number = latest.number;
  me.view.copying = latest.copying;
  me.view.slice_term = latest.slice_term;
  for (i : 0 .. SERVERS - 1) { me.view.joined[i] = latest.joined[i] }
  last_before(latest.joined[s]);
  me.before = found;
  first_after(latest.joined[s]);
  me.after = (latest.joined[s] == 0 -> NONE : found);
  if
  :: me.after != NONE && me.after_joined != latest.joined[me.after] ->
     me.after_joined = latest.joined[me.after];
     me.sent = me.acknowledged;
     me.has_sent_copy = false;
     me.has_copy_ack = false
  :: else
  fi
}

inline send(s, copy, count) {
  wire[s].to = me.after;
  wire[s].joined = me.after_joined;
  wire[s].view = me.view.number;
  wire[s].is_copy = copy;
  wire[s].log.length = count;
  wire[s].log.contents = me.log.contents & mask(count);
  me.sent = count
}

#define can_receive(s, from) (wire[from].to == s && wire[from].view <= me.view.number)

inline receive(s, from) {
  if
  :: from == me.before && wire[from].joined == me.view.joined[s] &&
     (wire[from].is_copy || wire[from].log.length > me.log.length) ->
     assert(wire[from].is_copy || (me.has_state && wire[from].log.length == me.log.length + 1));
     assert(me.log.contents == (wire[from].log.contents & mask(me.log.length)));
     me.has_state = true;
     me.log.length = wire[from].log.length;
     me.log.contents = wire[from].log.contents
  :: else
  fi;
  wire[from].to = NONE;
  wire[from].joined = 0;
  wire[from].view = 0;
  wire[from].is_copy = false;
  wire[from].log.length = 0;
  wire[from].log.contents = 0
}

#define upstream server[me.before]
#define can_acknowledge(s)                                                          \
  (me.has_state && me.before != NONE && !upstream.is_down && upstream.after == s && \
   upstream.after_joined == me.view.joined[s] &&                                    \
   (upstream.acknowledged < committed(s) || (upstream.has_sent_copy && !upstream.has_copy_ack)))

/* An owner's request carries its view, so the server that handles it knows that view. */
#define can_take_request(s, term)                                                          \
  (owner[term].primary == me.view.joined[s] && !owner[term].has_sent &&                    \
   owner[term].done < UPDATES && owner[term].view <= me.view.number && is_primary(s) &&    \
   me.view.slice_term == term)

inline take_request(s, term) {
  assert(me.has_state && term >= me.newest_term);
  me.newest_term = term;
  me.request_term = term;
  me.request = owner[term].done + 1;
  owner[term].has_sent = true;
  assert(me.request <= me.log.length + 1);
  if
  :: me.request > me.log.length ->
     me.log.contents = me.log.contents | (term << me.log.length);
     me.log.length++
  :: else
  fi
}

#ifdef ANSWER_AT_ONCE
#define can_answer(s) (me.request != 0)
#else
#define can_answer(s) (me.request != 0 && me.request <= committed(s))
#endif

inline expect_nothing_lost() {
  for (i : 0 .. SERVERS - 1) {
    assert(!is_in_sync(latest, i) ||
           (server[i].has_state && server[i].log.length >= acknowledged.length &&
            (server[i].log.contents & mask(acknowledged.length)) == acknowledged.contents))
  }
  skip /* A d_step may not end in a loop. */
}

inline answer(s) {
  assert((me.log.contents & mask(me.request) & mask(acknowledged.length)) ==
         (acknowledged.contents & mask(me.request)));
  if
  :: me.request > acknowledged.length ->
     acknowledged.length = me.request;
     acknowledged.contents = me.log.contents & mask(me.request)
  :: else
  fi;
  if
  :: owner[me.request_term].primary == me.view.joined[s] && owner[me.request_term].has_sent ->
     owner[me.request_term].done = me.request;
     owner[me.request_term].has_sent = false
  :: else
  fi;
  me.request = 0;
  expect_nothing_lost()
}

/* A copy begins again when the chain loses a server, since that may have been its source. */
inline remove(s) {
  latest.number++;
  latest.joined[s] = 0;
  if
  :: latest.copying == s -> latest.copying = NONE
  :: latest.copying != s && latest.copying != NONE -> latest.joined[latest.copying] = latest.number
  :: latest.copying == NONE
  fi
}

#ifdef READY_AT_ONCE
#define has_finished_copy(s) me.has_sent_copy
#else
#define has_finished_copy(s) (me.has_sent_copy && me.has_copy_ack)
#endif

proctype Replica(byte s) {
end:
  do
  :: d_step { !me.is_down && me.view.number < latest.number; learn(s) }
  :: d_step { !me.is_down && can_take_request(s, 0); take_request(s, 0) }
  :: d_step { !me.is_down && can_take_request(s, 1); take_request(s, 1) }
  :: d_step { !me.is_down && can_answer(s); answer(s) }
  :: d_step {
       !me.is_down && wire[s].to == NONE && me.has_state && me.after != NONE && !awaits_successor(s);
       me.has_sent_copy = true;
       me.acknowledged = me.log.length;
       send(s, true, me.log.length)
     }
  :: d_step {
       !me.is_down && wire[s].to == NONE && awaits_successor(s) && me.sent < me.log.length;
       send(s, false, me.sent + 1)
     }
  :: d_step { can_receive(s, (s + 1) % SERVERS) && !me.is_down; receive(s, (s + 1) % SERVERS) }
  :: d_step { can_receive(s, (s + 2) % SERVERS) && !me.is_down; receive(s, (s + 2) % SERVERS) }
  :: d_step { wire[s].to != NONE && server[wire[s].to].is_down; wire[s].to = NONE }
  :: d_step {
       !me.is_down && can_acknowledge(s);
       upstream.acknowledged =
           (committed(s) > upstream.acknowledged -> committed(s) : upstream.acknowledged);
       upstream.has_copy_ack = upstream.has_sent_copy
     }

  /* The rest are the changes of view that concern this server. */
  :: d_step {
       latest.copying != NONE && me.after == latest.copying &&
           me.after_joined == latest.joined[latest.copying] && has_finished_copy(s);
       latest.number++;
       latest.copying = NONE;
       expect_nothing_lost()
     }
  :: d_step {
       !me.is_down && latest.joined[s] == 0 && latest.copying == NONE;
       latest.number++;
       latest.joined[s] = latest.number;
       latest.copying = s
     }
  :: d_step { me.is_down && latest.joined[s] != 0; remove(s) }
  :: d_step { faults < FAULTS && latest.joined[s] != 0 && has_other_copy(s); faults++; remove(s) }
  :: d_step { faults < FAULTS && !me.is_down && has_other_copy(s); faults++; me.is_down = true }
  od
}

/* The second owner begins at the first update, so it repeats what the first has done. */
proctype Slice(byte term) {
  do
  :: d_step {
       owner[term].view < latest.number && latest.slice_term == term;
       owner[term].view = latest.number;
       first_after(0);
       owner[term].has_sent = owner[term].has_sent && owner[term].primary == latest.joined[found];
       owner[term].primary = latest.joined[found]
     }
  :: d_step {
       term == 0 && latest.slice_term == 0 && faults < FAULTS;
       faults++;
       latest.number++;
       latest.slice_term = 1
     }
  :: timeout -> assert(term != latest.slice_term || owner[term].done == UPDATES); break
  od
}

init {
  byte s;
  atomic {
    latest.number = 2;
    latest.joined[0] = 1;
    latest.joined[1] = 2;
    latest.copying = NONE;
    for (s : 0 .. SERVERS - 1) {
      wire[s].to = NONE;
      d_step { learn(s); me.has_state = (s < 2) }
      run Replica(s)
    }
    run Slice(0);
    run Slice(1)
  }
}
