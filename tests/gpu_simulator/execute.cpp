// Starts threads and runs their instructions.
#include "cluster.hpp"

namespace gyre::simulator {
namespace {

Word coordinate(Word index, const Extent& extent, Word axis) {
  for (Word lower = 0; lower < axis; ++lower) index /= extent[lower];
  return index < extent[axis] ? index : index % extent[axis];
}

// Kept between launches, since fresh pages cost more than the instructions that use them.
Word* frame_storage(Word words) {
  static auto& storage = *new Zeros<Word>(0);
  static Word capacity = 0;
  if (words > capacity) {
    storage = Zeros<Word>(words);
    capacity = words;
  }
  return &storage[0];
}

}  // namespace

Cluster::Cluster(const Launch& launch)
    : launch_(launch),
      kernel_(*launch.kernel),
      block_threads_(volume(launch.block)),
      block_warps_((block_threads_ + 31) / 32),
      frame_words_(kernel_.registers + (kernel_.local_bytes + 7) / 8) {
  for (std::uint32_t rank = 0; rank < volume(launch.cluster); ++rank) {
    blocks_.push_back({Memory(kSharedStart, kernel_.shared_bytes + launch.dynamic_shared_bytes, 0)});
    for (std::uint32_t index = 0; index < block_threads_; ++index) {
      threads_.push_back({static_cast<std::uint32_t>(threads_.size()), rank, index % 32,
                          static_cast<std::uint32_t>(rank * block_warps_ + index / 32)});
    }
  }
  frames_ = frame_storage(threads_.size() * frame_words_);
}

void Cluster::reset() {
  cluster_start_ = ++now_;
  phase_ = {.live = threads_.size(), .missing = threads_.size()};
  warps_.assign(blocks_.size() * block_warps_, {});
  for (Block& block : blocks_) {
    std::fill_n(&block.shared.written[0], block.shared.size, 0);
    block.live_warps = block_warps_;
    block.waits = block.waits_needed = 0;
  }
  for (auto thread = threads_.rbegin(); thread != threads_.rend(); ++thread) {
    warps_[thread->warp].live |= 1u << thread->lane;
    ready_.push_back(&*thread);
  }
}

void Cluster::run(const Extent& position) {
  position_ = position;
  reset();
  while (!ready_.empty()) {
    Thread& thread = *ready_.back();
    ready_.pop_back();
    try {
      resume(thread);
    } catch (const Fault& fault) {
      throw Fault{fault.message + "; " + describe(thread)};
    }
  }
  if (phase_.live > 0) {
    std::string message = "deadlock";
    std::vector<const Instruction*> places;
    for (const Thread& thread : threads_) {
      if (!thread.registers || std::count(places.begin(), places.end(), thread.at)) continue;
      places.push_back(thread.at);
      message += "; " + describe(thread);
    }
    throw Fault{message};
  }
  for (const Block& block : blocks_) {
    if (block.waits >= block.waits_needed) continue;
    throw Fault{"access to the shared memory of the block of rank " + std::to_string(&block - blocks_.data()) +
                ", which may have exited: no cluster barrier follows; kernel " + kernel_.name + ", " +
                kernel_.module->quote(block.visit->line)};
  }
}

void Cluster::start(Thread& thread) {
  if (free_frames_.empty()) free_frames_.push_back(frames_ + frames_used_++ * frame_words_);
  thread.registers = free_frames_.back();
  free_frames_.pop_back();
  thread.registers[kZero] = 0;
  thread.arrivals = thread.waits = 0;
  for (const auto& [reg, index] : kernel_.specials) thread.registers[reg] = special(thread, index);
}

void Cluster::resume(Thread& thread) {
  const Instruction* const code = kernel_.code.data();
  const Instruction* next = thread.registers ? thread.at + 1 : code;
  if (!thread.registers) start(thread);
  Word* const registers = thread.registers;
  for (Word count = 1;; ++count) {
    const Instruction& i = *next++;
    if ((registers[i.guard] & 1) == i.skip_if) continue;
    thread.at = &i;
    if (i.compute) {
      registers[i.reg[0]] = i.compute(i, registers);
    } else if (i.kind == Kind::branch) {
      if (count >> 31) throw Fault{"a loop that does not end"};
      next = code + i.constant[0];
    } else if (i.kind == Kind::load) {
      load(thread);
    } else if (i.kind == Kind::store) {
      store(thread);
    } else if (i.kind == Kind::atomic) {
      atomic(thread);
    } else if (i.kind == Kind::map_shared) {
      registers[i.reg[0]] = map_shared(thread);
    } else if (i.kind == Kind::trap) {
      throw Fault{"trap"};
    } else {
      instructions_ += count;
      return i.kind == Kind::exit ? exit(thread) : wait(thread);
    }
  }
}

Word Cluster::special(const Thread& thread, std::uint32_t index) const {
  const Word axis = index % 3;
  switch (index / 3) {  // in the order of kSpecialVectors
    case 0:
      return coordinate(thread.index - thread.rank * block_threads_, launch_.block, axis);
    case 1:
      return launch_.block[axis];
    case 2:
      return position_[axis] * launch_.cluster[axis] + coordinate(thread.rank, launch_.cluster, axis);
    case 3:
      return launch_.grid[axis];
    case 4:
      return position_[axis];
    case 5:
      return launch_.grid[axis] / launch_.cluster[axis];
    case 6:
      return coordinate(thread.rank, launch_.cluster, axis);
    case 7:
      return launch_.cluster[axis];
    default:
      return Extent{thread.lane, thread.rank, blocks_.size()}[axis];
  }
}

std::string Cluster::describe(const Thread& thread) const {
  const auto vector = [&](std::uint32_t first) {
    const auto part = [&](std::uint32_t axis) { return std::to_string(special(thread, first + axis)); };
    return "(" + part(0) + ", " + part(1) + ", " + part(2) + ")";
  };
  return "kernel " + kernel_.name + ", block " + vector(6) + ", thread " + vector(0) + ", " +
         kernel_.module->quote(thread.at->line);
}

Word execute(const Launch& launch) {
  Cluster cluster(launch);
  for (Word z = 0; z < launch.grid[2] / launch.cluster[2]; ++z) {
    for (Word y = 0; y < launch.grid[1] / launch.cluster[1]; ++y) {
      for (Word x = 0; x < launch.grid[0] / launch.cluster[0]; ++x) cluster.run({x, y, z});
    }
  }
  return cluster.instructions();
}

}  // namespace gyre::simulator
