#pragma once

#include <functional>
#include <unordered_map>

#include "core/graph/node.hpp"
#include "cuda/device/gpu.hpp"
#include "cuda/device/switches.hpp"
#include "cuda/value.hpp"
#include "gyre/runtime/function.hpp"

namespace gyre::cuda {

using Values = std::unordered_map<Expr, Value>;

/// What all calls of one function share. It is changed only under its `Gpu::Lock`.
struct FunctionContext {
  Gpu& gpu;
  bool tf32;
  bool profiles;
  Switches switches;
  Values constants;
};

/// The values of one call at a time, and the faults that its kernels find. The host runs ahead of the GPU, and waits
/// only for a value that decides what to do next.
class Execution {
 public:
  explicit Execution(FunctionContext& shared) : context(shared), gpu(shared.gpu) {}

  void start_call();
  /// After an error.
  void abandon_call() noexcept;

  Value& operator[](const Expr& x);
  void set(const Expr& x, Value value) { values_.insert_or_assign(x, std::move(value)); }
  /// Lets go of a value, unless it could be a size, which may be read at any later time.
  void release(const Expr& x);
  void release_all() { values_.clear(); }

  std::int64_t size(const Dim& dim);
  Sizes sizes(const Shape& shape);

  /// Uninitialised.
  Value allocate(DType dtype, Sizes shape) const;
  Address on_device(Value& value);
  const Tensor& on_host(Value& value);

  /// Throws the error for an integer that failed a check, given its position and its value.
  using ErrorThrower = std::function<void(std::int64_t, std::int64_t)>;
  /// Has the call fail unless `accepts`, device code of `value` and `limit`, holds for all the integers.
  void check_each(Value& integers, const char* accepts, std::int64_t limit, ErrorThrower thrower);
  /// A word that is 0 until a check fails.
  Address fault() const { return fault_->address; }
  /// Waits for all work, and throws if a check has failed. The copies that `collect` was asked for are then done.
  void wait();
  /// `to`, of the value's type and shape, must stay where it is until `wait`.
  void collect(const Value& from, Tensor& to);

  /// Runs `work`; in a profile, alone and timed under the name that `name` gives.
  template <class Name, class Work>
  void timed(std::string_view layer, const Name& name, const Work& work) {
    if (context.profiles) return time(layer, name(), work);
    work();
  }
  std::vector<ProfileEntry> profile() const;

  FunctionContext& context;
  Gpu& gpu;

 private:
  void time(std::string_view layer, const std::string& name, const std::function<void()>& work);

  Values values_;
  Memory fault_;
  std::vector<ErrorThrower> throwers_;
  std::vector<std::pair<Value, Tensor*>> wanted_;
  std::map<std::pair<std::string, std::string>, ProfileEntry> profile_;
};

}  // namespace gyre::cuda
