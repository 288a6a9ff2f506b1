// Shuffles, votes and barriers. Each begins with the lanes of a warp meeting.
#include <bit>

#include "cluster.hpp"

namespace gyre::simulator {
namespace {

bool exchanges_values(const Instruction& i) { return i.kind == Kind::shuffle || i.kind == Kind::vote; }
bool names_lanes(const Instruction& i) { return exchanges_values(i) || i.kind == Kind::warp_barrier; }

void vote(const std::vector<Thread*>& team) {
  Word ballot = 0;
  for (const Thread* member : team) ballot |= (member->operand(1) & 1) << member->lane;
  const Word results[] = {ballot, ballot != 0, ballot == team[0]->mask};  // in the order of Vote
  for (Thread* member : team) member->registers[member->at->reg[0]] = results[member->at->mode];
}

// The lane that `thread` reads, or -1 if that is out of range.
int source_lane(const Thread& thread) {
  const int lane = thread.lane, given = thread.operand(thread.at->operands - 3) & 31;
  const Word limits = thread.operand(thread.at->operands - 2);
  const int segment = limits >> 8 & 31, first = lane & segment, last = first | (limits & 31 & ~segment);
  const auto mode = static_cast<Shuffle>(thread.at->mode);
  if (mode == Shuffle::up) return lane - given >= last ? lane - given : -1;
  const int source = mode == Shuffle::down   ? lane + given
                     : mode == Shuffle::bfly ? lane ^ given
                                             : first | (given & ~segment);
  return source <= last ? source : -1;
}

}  // namespace

void Cluster::wait(Thread& thread) {
  const Instruction& i = *thread.at;
  const std::uint32_t own = 1u << thread.lane;
  thread.mask = names_lanes(i)                               ? thread.operand(i.operands - 1)
                : i.aligned || i.kind == Kind::block_barrier ? ~0u
                                                             : own;
  if (!(thread.mask & own)) throw Fault{"the mask " + hex(thread.mask) + " lacks the calling lane"};
  warps_[thread.warp].waiting |= own;
  settle_warp(thread);
}

void Cluster::exit(Thread& thread) {
  free_frames_.push_back(thread.registers);
  thread.registers = nullptr;
  thread.clock.reset();
  Warp& warp = warps_[thread.warp];
  warp.live &= ~(1u << thread.lane);
  for (std::uint32_t lanes = warp.waiting; lanes; lanes = lanes & (lanes - 1) & warp.waiting) {
    settle_warp(threads_[thread.index - thread.lane + std::countr_zero(lanes)]);
  }
  if (!warp.live) {
    Block& block = blocks_[thread.rank];
    --block.live_warps;
    for (Barrier& barrier : block.barriers) settle_barrier(block, barrier);
  }
  --phase_.live;
  if (thread.arrivals <= phase_.completed) --phase_.missing;
  settle_cluster();
}

// Goes on if all the lanes that `thread` waits for have come.
void Cluster::settle_warp(Thread& thread) {
  const Instruction& i = *thread.at;
  Warp& warp = warps_[thread.warp];
  if (exchanges_values(i) && (thread.mask & ~warp.live)) {
    throw Fault{"the mask " + hex(thread.mask) + " at " + kernel_.module->quote(i.line) +
                " names a lane that has exited or does not exist"};
  }
  if (thread.mask & warp.live & ~warp.waiting) return;
  team_.clear();
  for (std::uint32_t lanes = thread.mask & warp.live; lanes; lanes &= lanes - 1) {
    Thread& member = threads_[thread.index - thread.lane + std::countr_zero(lanes)];
    if (member.mask != thread.mask || member.at->kind != i.kind || member.at->mode != i.mode) return;
    if (!names_lanes(i) && i.aligned && member.at != &i) {
      throw Fault{"a warp diverges at an aligned barrier: " + describe(member)};
    }
    team_.push_back(&member);
  }
  warp.waiting &= ~thread.mask;
  if (i.kind == Kind::block_barrier) return arrive_at_block(team_);
  if (i.kind == Kind::shuffle) shuffle(team_);
  if (i.kind == Kind::vote) vote(team_);
  if (i.kind == Kind::warp_barrier) order(team_);
  for (Thread* member : team_) {
    if (i.kind == Kind::cluster_arrive) arrive_at_cluster(*member);
    if (i.kind != Kind::cluster_wait) continue;
    if (member->arrivals == member->waits) throw Fault{"deadlock: a wait at the cluster's barrier without an arrival"};
    if (member->arrivals > phase_.completed) {
      phase_.waiting.push_back(member);
    } else {
      leave_cluster_barrier(*member);
    }
  }
  if (i.kind != Kind::cluster_wait) wake(team_);
}

void Cluster::shuffle(const std::vector<Thread*>& team) {
  Word values[32];
  int sources[32];
  for (const Thread* member : team) {
    values[member->lane] = member->operand(member->at->operands - 4);
    sources[member->lane] = source_lane(*member);
  }
  for (Thread* member : team) {
    const int source = sources[member->lane];
    if (source >= 0 && !(member->mask >> source & 1)) {
      throw Fault{"a shuffle reads lane " + std::to_string(source) + ", which its mask " + hex(member->mask) +
                  " lacks"};
    }
    member->registers[member->at->reg[0]] = values[source >= 0 ? source : member->lane];
    if (member->at->operands == 6) member->registers[member->at->reg[1]] = source >= 0;
  }
}

// A block's barriers count whole warps, however many of their lanes have exited.
void Cluster::arrive_at_block(const std::vector<Thread*>& team) {
  const Thread& first = *team[0];
  const std::uint32_t id = first.operand(0), count = first.operand(1);
  Block& block = blocks_[first.rank];
  if (id >= block.barriers.size()) throw Fault{"there is no barrier " + std::to_string(id)};
  if (first.at->operands > 1 && (count == 0 || count % 32 != 0)) {
    throw Fault{"the barrier count " + std::to_string(count) + " is not a positive multiple of 32"};
  }
  Barrier& barrier = block.barriers[id];
  // Every thread of the block must execute an aligned barrier, and the very same one.
  const Instruction* earlier = barrier.members.empty() ? first.at : barrier.members[0]->at;
  if ((first.at->aligned && count != 0 && count < block_threads_) ||
      ((first.at->aligned || earlier->aligned) && earlier != first.at)) {
    throw Fault{"only a part of the block executes an aligned barrier"};
  }
  if (barrier.warps == 0) barrier.count = count;
  for (Thread* member : team) {
    if (static_cast<std::uint32_t>(member->operand(0)) != id ||
        static_cast<std::uint32_t>(member->operand(1)) != barrier.count) {
      throw Fault{"threads disagree on a barrier's number or count"};
    }
    barrier.members.push_back(member);
  }
  const Access last = barrier.last_use;
  if (last.time >= cluster_start_ && !happened_before(last, first)) {
    throw Fault{"barrier " + std::to_string(id) + " may still be in use by other warps"};
  }
  ++barrier.warps;
  settle_barrier(block, barrier);
}

void Cluster::settle_barrier(Block& block, Barrier& barrier) {
  if (barrier.warps == 0 || barrier.warps < (barrier.count ? barrier.count / 32 : block.live_warps)) return;
  barrier.last_use = {.time = now_, .thread = barrier.members[0]->index};
  order(barrier.members);
  wake(barrier.members);
  barrier.members.clear();
  barrier.warps = 0;
}

void Cluster::arrive_at_cluster(Thread& thread) {
  if (thread.arrivals++ != thread.waits) throw Fault{"a second arrival at the cluster's barrier without a wait"};
  if (!thread.at->relaxed) {
    if (!phase_.gathering || thread.clock != phase_.last_gathered) merge(phase_.gathering, thread.clock);
    phase_.last_gathered = thread.clock;
    (*phase_.gathering)[thread.index] = now_++;
  }
  --phase_.missing;
  settle_cluster();
}

void Cluster::settle_cluster() {
  if (phase_.missing > 0) return;
  ++phase_.completed;
  phase_.missing = phase_.live;
  phase_.released = std::move(phase_.gathering);
  phase_.joined.reset();
  for (auto thread = phase_.waiting.rbegin(); thread != phase_.waiting.rend(); ++thread)
    leave_cluster_barrier(**thread);
  phase_.waiting.clear();
}

void Cluster::leave_cluster_barrier(Thread& thread) {
  if (!phase_.joined || thread.clock != phase_.last_joined) {
    phase_.last_joined = thread.clock;
    Clock joined;
    merge(joined, thread.clock);
    merge(joined, phase_.released);
    // Usually the barrier knows all that the thread knew, and then all threads can share its clock.
    phase_.joined = phase_.released && *joined == *phase_.released ? phase_.released : joined;
  }
  thread.clock = phase_.joined;
  Block& block = blocks_[thread.rank];
  block.waits = std::max(block.waits, ++thread.waits);
  ready_.push_back(&thread);
}

// Makes `into` if it is null.
void Cluster::merge(Clock& into, const Clock& from) const {
  if (!into) {
    into = from ? std::make_shared<Clock::element_type>(*from) : std::make_shared<Clock::element_type>(threads_.size());
  } else if (from) {
    std::transform(into->begin(), into->end(), from->begin(), into->begin(),
                   [](std::uint32_t a, std::uint32_t b) { return std::max(a, b); });
  }
}

// All that any member has done or knows of comes before all that any will do.
void Cluster::order(const std::vector<Thread*>& team) {
  Clock clock;
  const Thread* previous = nullptr;
  for (const Thread* member : team) {
    if (!previous || member->clock != previous->clock) merge(clock, member->clock);
    (*clock)[member->index] = now_;
    previous = member;
  }
  ++now_;
  for (Thread* member : team) member->clock = clock;
}

void Cluster::wake(const std::vector<Thread*>& team) { ready_.insert(ready_.end(), team.rbegin(), team.rend()); }

}  // namespace gyre::simulator
