#pragma once

namespace gyre {

class Function;

/// What some work is expected to cost, if each thread has a core of its own.
struct Estimate {
  /// Processor cycles of arithmetic, summed over the threads.
  double work = 0;
  /// Cycles from start to end: the busiest thread's arithmetic, and its waits for memory and for other threads.
  double path = 0;
  /// How often the busiest thread meets others.
  double barriers = 0;
  /// What it moves to or from beyond its own caches.
  double bytes = 0;

  Estimate& operator+=(const Estimate& next) {
    work += next.work;
    path += next.path;
    barriers += next.barriers;
    bytes += next.bytes;
    return *this;
  }
  /// With other work that runs at the same time.
  Estimate beside(const Estimate& other) const {
    Estimate both = path > other.path ? *this : other;
    both.work = work + other.work;
    return both;
  }
};

/// For the latest call of a function that was compiled for the CPU with `profile`.
Estimate estimate_of_last_call(const Function& function);

}  // namespace gyre
