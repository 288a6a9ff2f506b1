// Runs loops that do not depend on one another, such as the two directions of a layer. If each has too little work for
// all the threads, they run at the same time, with a share of the threads each.
#include <algorithm>

#include "runtime/cpu/parallel.hpp"
#include "runtime/cpu/rows/row_task.hpp"

namespace gyre::cpu {
namespace {

class IndependentLoops : public Task {
 public:
  IndependentLoops(std::span<const ScheduleItem> items, Context& context) : context_(context) {
    for (const ScheduleItem& item : items) loops_.push_back(std::make_unique<RowTask>(*item.rows, context));
  }

  void run() override {
    bool changed = false;
    for (const std::unique_ptr<RowTask>& loop : loops_) changed = loop->take_sizes() || changed;
    if (changed) choose_width();
    for (std::size_t first = 0; first < loops_.size(); first += width_) {
      const int count = static_cast<int>(std::min(width_, loops_.size() - first));
      const int threads = context_.threads / count;
      for (int i = 0; i < count; ++i) loops_[first + i]->prepare(threads, i * threads);
      in_parallel(count, [&](int i) { loops_[first + i]->compute(); }, threads);
    }
    if (context_.profiles) context_.estimate += estimate(width_);
  }

 private:
  Estimate estimate(std::size_t width) const {
    Estimate all;
    for (std::size_t first = 0; first < loops_.size(); first += width) {
      const int count = static_cast<int>(std::min(width, loops_.size() - first));
      Estimate together;
      for (int i = 0; i < count; ++i) together = together.beside(loops_[first + i]->estimate(context_.threads / count));
      all += together;
      all.path += wake_cycles(count);
    }
    return all;
  }

  void choose_width() {
    // A loop that has all the threads finds its private tensors laid out for it, which the estimate leaves out.
    constexpr double margin = 1.15;
    const std::size_t widest = std::min(loops_.size(), static_cast<std::size_t>(context_.threads));
    const bool may_overlap = widest > 1 && !context_.products.large.has_threads;
    width_ = may_overlap && margin * estimate(widest).path < estimate(1).path ? widest : 1;
  }

  Context& context_;
  std::vector<std::unique_ptr<RowTask>> loops_;
  /// How many run at once.
  std::size_t width_ = 1;
};

}  // namespace

std::unique_ptr<Task> make_independent_loops(std::span<const ScheduleItem> items, Context& context) {
  return std::make_unique<IndependentLoops>(items, context);
}

}  // namespace gyre::cpu
