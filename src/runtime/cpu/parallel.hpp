#pragma once

#include <algorithm>
#include <cstdint>

namespace gyre::cpu {

/// Treats denormal numbers as zero while it lives: they can be a hundred times slower, and a decaying state is full of
/// them. Then it restores the thread's mode.
class FlushDenormals {
 public:
  FlushDenormals();
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  std::uint64_t mode_;
};

/// How many threads pay for themselves on work of about so many processor cycles.
inline int useful_threads(double cycles, int threads) {
  constexpr double min_cycles_per_thread = 12000;
  return static_cast<int>(std::clamp(cycles / min_cycles_per_thread, 1.0, static_cast<double>(threads)));
}

/// Where part `part` of `parts` begins, if parts begin at multiples of `grain`.
inline std::int64_t part_begin(std::int64_t count, std::int64_t part, std::int64_t parts, std::int64_t grain = 1) {
  return std::min(count, (count + grain - 1) / grain * part / parts * grain);
}

void run_parts(int parts, void (*work)(const void* context, int part), const void* context);

/// Calls `work(part)`, which must not throw, for each part. Results depend on the number of parts alone, however many
/// threads OpenMP grants.
template <class Work>
void in_parallel(int parts, const Work& work) {
  if (parts == 1) return work(0);
  run_parts(parts, [](const void* context, int part) { (*static_cast<const Work*>(context))(part); }, &work);
}

}  // namespace gyre::cpu
