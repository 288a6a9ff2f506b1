// List scheduling. A function such as `exp` is a long chain in which each instruction waits for the one before, and a
// processor cannot look far enough ahead to overlap several. So this plays the code through on a model of two pipes,
// and gives each the earliest instruction whose operands are ready.
#include "runtime/cpu/codegen/scheduling.hpp"

#include <algorithm>
#include <set>

namespace gyre::cpu {
namespace {

constexpr int pipes = 2;

int latency_of(VectorOp op) {
  if (op == VectorOp::divide || op == VectorOp::square_root) return 16;
  if (op == VectorOp::reciprocal) return 8;
  return op >= VectorOp::bit_and && op <= VectorOp::shift_left ? 1 : 4;
}

class Scheduler {
 public:
  explicit Scheduler(const VectorCode& code) : code_(code), users_(code.users()), values_(code.size()) {
    for (int value = 0; value < code.size(); ++value) {
      values_[value].uses_left = static_cast<int>(users_[value].size());
      if (!is_executed(value)) {
        if (!users_[value].empty()) values_[value].placed = result_.add(code[value]);
        continue;
      }
      order_.push_back(value);
      for (const int user : users_[value]) ++values_[user].operands_left;
      if (values_[value].operands_left == 0) candidates_.insert(value);
    }
  }

  VectorCode run(int registers) {
    for (const int oldest : order_) {
      while (values_[oldest].placed < 0) {
        // Nothing is put off past a store or an assignment, which might overwrite what it reads.
        const auto may_start = [&](int value) {
          return values_[value].ready_at <= now_ &&
                 (value == oldest || (!code_[value].has_effect() && (live_ < registers || frees_a_register(value))));
        };
        const auto next = std::ranges::find_if(candidates_, may_start);
        if (next != candidates_.end()) place(*next);
        ++now_;
      }
    }
    return std::move(result_);
  }

 private:
  struct Value {
    int operands_left = 0;
    int uses_left = 0;
    int ready_at = 0;
    /// Its position in the result.
    int placed = -1;
  };

  bool is_executed(int value) const {
    return code_[value].has_effect() || (!code_[value].is_source() && !users_[value].empty());
  }
  bool takes_a_register(int value) const { return value >= 0 && is_executed(value) && !code_[value].has_effect(); }
  bool frees_a_register(int value) const {
    return std::ranges::any_of(code_[value].operands, [&](int operand) {
      return takes_a_register(operand) && values_[operand].uses_left == 1;
    });
  }

  void place(int value) {
    candidates_.erase(value);
    VectorInstruction instruction = code_[value];
    for (int& operand : instruction.operands) {
      if (operand < 0) continue;
      if (--values_[operand].uses_left == 0 && takes_a_register(operand)) --live_;
      operand = values_[operand].placed;
    }
    values_[value].placed = result_.add(instruction);
    if (takes_a_register(value)) ++live_;
    for (const int user : users_[value]) {
      values_[user].ready_at = std::max(values_[user].ready_at, now_ + pipes * latency_of(instruction.op));
      if (--values_[user].operands_left == 0) candidates_.insert(user);
    }
  }

  const VectorCode& code_;
  std::vector<std::vector<int>> users_;
  std::vector<Value> values_;
  /// The instructions that are executed, and those of them whose operands are all placed.
  std::vector<int> order_;
  std::set<int> candidates_;
  VectorCode result_;
  /// In turns of the pipes.
  int now_ = 0;
  int live_ = 0;
};

}  // namespace

VectorCode scheduled(const VectorCode& code, int registers) { return Scheduler(code).run(registers); }

}  // namespace gyre::cpu
