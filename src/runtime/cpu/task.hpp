#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <memory>

#include "compile/schedule.hpp"
#include "gyre/runtime/function.hpp"
#include "runtime/cpu/codegen/generated_code.hpp"
#include "runtime/cpu/packing.hpp"
#include "runtime/estimate.hpp"

namespace gyre::cpu {

/// Which kernels multiply by a matrix.
struct ProductChoice {
  const ProductKernels& usual = product_kernels();
  /// For those that are not small.
  const ProductKernels& large;

  const ProductKernels& for_weights(const Dim& count) const {
    return count.is_constant() && count.value() > max_small_weights ? large : usual;
  }
  /// A block of one row, such as a stream's step, keeps Gyre's own, which neither lock nor allocate.
  const ProductKernels& for_instruction(const RowPlan& plan, const RowInstruction& product) const {
    if (product.weights.is_int8) return int8_kernels();
    if (!is_product(product) || (plan.loop == nullptr && plan.rows == 1)) return usual;
    return for_weights(product.operands[0].width * product.result.width);
  }
};

/// What the tasks of one workspace share.
struct Context {
  const RowKernels& row_kernels;
  const ProductChoice& products;
  int threads;
  /// Matrices of constants, packed once for all workspaces.
  const std::map<WeightsKey, Tensor>& packed_constants;
  const GeneratedCode& code;
  bool profiles;

  Slots slots;
  std::map<WeightsKey, PackedWeights> weights;
  std::deque<ProfileEntry> profile;
  /// Of the latest run, if profiling.
  Estimate estimate;
  /// Each thread's memory for whichever task is running.
  std::vector<Tensor> scratch;

  /// At least `floats` of a thread's scratch memory. It moves only when it grows.
  float* scratch_for(int part, std::int64_t floats);
  PackedWeights& packed(const ProductWeights& matrix, const ProductKernels& kernels);
  /// Null unless profiling.
  ProfileEntry* profile_entry(std::string_view layer, const std::string& op);
};

/// Adds its lifetime to a profile entry, if there is one.
class Stopwatch {
 public:
  explicit Stopwatch(ProfileEntry* entry) : entry_(entry) {
    if (entry_ != nullptr) start_ = std::chrono::steady_clock::now();
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch() {
    if (entry_ == nullptr) return;
    entry_->seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
    ++entry_->calls;
  }

 private:
  ProfileEntry* entry_;
  std::chrono::steady_clock::time_point start_;
};

/// An item of the schedule, bound to one workspace's slots.
class Task {
 public:
  Task() = default;
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;
  virtual ~Task() = default;

  virtual void run() = 0;
  /// Runs again on the memory of the last run. Only for an item that `is_repeatable`.
  virtual void repeat() { run(); }
  /// Whether `repeat` would do nothing.
  virtual bool is_settled() const { return false; }
};

/// Tasks in order, each followed by the release of what it was the last to need.
class TaskList {
 public:
  TaskList(const std::vector<ScheduleItem>& items, Context& context);

  void run() { run(0, entries_.size()); }
  /// The tasks of the schedule's items from `begin` up to `end`.
  void run(std::size_t begin, std::size_t end) {
    for (const Entry& entry : std::span(entries_).subspan(begin, end - begin)) {
      entry.task->run();
      for (Slot* slot : entry.released) slots_.release(*slot);
    }
  }

  /// Releases nothing, so that all memory stays where it is.
  void run_and_keep();
  void repeat() {
    for (Task* task : repeated_) task->repeat();
  }

 private:
  struct Entry {
    std::unique_ptr<Task> task;
    std::vector<Slot*> released;
  };

  Slots& slots_;
  std::vector<Entry> entries_;
  std::vector<Task*> repeated_;
};

/// Whether an item does the same to the same amount of memory at every run, whatever its values.
bool is_repeatable(const ScheduleItem& item);

/// Whether an item may take over the memory of `x`, which it reads.
bool may_take(const ScheduleItem& item, const Expr& x);

std::unique_ptr<Task> make_node_task(const ScheduleItem& item, Context& context);
std::unique_ptr<Task> make_flat_task(const ScheduleItem& item, Context& context);
std::unique_ptr<Task> make_loop_task(const ScheduleItem& item, Context& context);
std::unique_ptr<Task> make_row_task(const RowPlan& plan, Context& context);
/// For items that `ScheduleItem::is_beside_previous` joins.
std::unique_ptr<Task> make_independent_loops(std::span<const ScheduleItem> items, Context& context);

}  // namespace gyre::cpu
