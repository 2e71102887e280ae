#pragma once

#include "flotilla/pserver/client/server_links.h"
#include "flotilla/pserver/client/trainer_member.h"

namespace flotilla {

// Links one slice to each partition's primary, whichever server that is. Its calls throw kPeerLost
// once the slice has been taken from this process. Whoever runs the slice passes its errors on.
std::unique_ptr<ServerLinks> connect_slice(const Job& job, std::shared_ptr<TrainerMember> member,
                                           SliceTerm slice);

// Waits until a pinned member is given the slice of its rank, and links that. These links pass
// their errors on themselves.
std::unique_ptr<ServerLinks> connect_pinned(const Job& job,
                                            const std::shared_ptr<TrainerMember>& member,
                                            const Cancellation& cancellation);

}  // namespace flotilla
