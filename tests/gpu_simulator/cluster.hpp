#pragma once

#include "ptx.hpp"

namespace gyre::simulator {

// For each thread of a cluster, the time up to which its accesses are known to have happened. Threads that leave a
// barrier together share one.
using Clock = std::shared_ptr<std::vector<std::uint32_t>>;

struct Thread {
  std::uint32_t index, rank, lane, warp;  // `index` and `warp` count through the cluster
  const Instruction* at = nullptr;        // being executed or waited at
  Word* registers = nullptr;              // followed by local memory; null before the start and after the exit
  std::uint32_t mask = 0;                 // the lanes that it waits for
  std::uint32_t arrivals = 0, waits = 0;  // at the cluster's barrier
  Clock clock;

  Word operand(int position) const { return at->operand(position, registers); }
};

// Runs the clusters of a launch one after another, and each thread of one until it has to wait. A launch without
// clusters has clusters of one block.
class Cluster {
 public:
  explicit Cluster(const Launch& launch);
  void run(const Extent& position);
  Word instructions() const { return instructions_; }

 private:
  struct Warp {
    std::uint32_t live, waiting;
  };
  struct Barrier {
    std::vector<Thread*> members;
    Word warps = 0, count = 0;
    Access last_use{};
  };
  struct Block {
    Memory shared;
    std::array<Barrier, 16> barriers;
    Word live_warps = 0;
    std::uint32_t waits = 0, waits_needed = 0;  // at the cluster's barrier, so as to outlive accesses from other blocks
    const Instruction* visit = nullptr;         // the latest of those
  };

  // execute.cpp
  void reset();
  void start(Thread& thread);
  void resume(Thread& thread);
  Word special(const Thread& thread, std::uint32_t index) const;
  std::string describe(const Thread& thread) const;

  // access.cpp
  void load(Thread& thread);
  void store(Thread& thread);
  void atomic(Thread& thread);
  Word map_shared(const Thread& thread) const;
  char* locate(Thread& thread, Word address, Word size, const char* stored);
  Memory& shared_memory(const Thread& thread, Word& address, Word size);
  void check_races(const Thread& thread, const Memory& memory, Word offset, Word size, const char* stored) const;
  bool happened_before(Access access, const Thread& thread) const;

  // synchronize.cpp
  void wait(Thread& thread);
  void exit(Thread& thread);
  void settle_warp(Thread& thread);
  void shuffle(const std::vector<Thread*>& team);
  void arrive_at_block(const std::vector<Thread*>& team);
  void settle_barrier(Block& block, Barrier& barrier);
  void arrive_at_cluster(Thread& thread);
  void settle_cluster();
  void leave_cluster_barrier(Thread& thread);
  void merge(Clock& into, const Clock& from) const;
  void order(const std::vector<Thread*>& team);
  void wake(const std::vector<Thread*>& team);

  static inline std::uint32_t now_ = 0;

  const Launch& launch_;
  const Kernel& kernel_;
  const Word block_threads_, block_warps_, frame_words_;
  const std::uint32_t launch_start_ = ++now_;
  std::uint32_t cluster_start_ = 0;
  Extent position_{};
  Word instructions_ = 0, frames_used_ = 0;
  Word* frames_ = nullptr;
  std::vector<Word*> free_frames_;
  std::vector<Thread> threads_;
  std::vector<Warp> warps_;
  std::vector<Block> blocks_;
  std::vector<Thread*> ready_, team_;

  // The cluster's barrier.
  struct Phase {
    std::uint32_t completed = 0;
    Word live = 0, missing = 0;
    Clock gathering, released;
    Clock last_gathered, last_joined, joined;  // save merging the same clock for every thread that has it
    std::vector<Thread*> waiting;
  } phase_;
};

}  // namespace gyre::simulator
