#include "cuda/variables.hpp"

#include <algorithm>

#include "cuda/tensor_kernels.hpp"
#include "kernel_text.hpp"

namespace gyre::cuda {
namespace {

struct Resident final : DeviceValue {
  Resident(Gpu& home, Value held) : gpu(home), value(std::move(held)) {}

  Tensor download() const override {
    Tensor tensor;
    TensorStorage::resize(tensor, value.dtype, value.shape);
    const Gpu::Lock gpu_lock(gpu);
    gpu.queue().download(tensor.mutable_bytes(), value.address());
    gpu.queue().wait();
    return tensor;
  }

  Gpu& gpu;
  Value value;
};

std::optional<Value> value_on(const Gpu& gpu, VariableState& variable) {
  const std::scoped_lock lock(variable.mutex);
  const auto* resident = dynamic_cast<const Resident*>(variable.on_device.get());
  return resident != nullptr && &resident->gpu == &gpu ? std::optional(resident->value) : std::nullopt;
}

}  // namespace

Value resident_value(Gpu& gpu, VariableState& variable) {
  if (std::optional<Value> known = value_on(gpu, variable)) return std::move(*known);
  variable.fetch();
  const std::scoped_lock lock(variable.mutex);
  const Gpu::Lock gpu_lock(gpu);
  Value value{variable.value.dtype(), variable.value.shape(), gpu.allocate(std::ssize(variable.value.bytes()))};
  gpu.queue().upload(value.address(), variable.value);
  variable.on_device = std::make_shared<Resident>(gpu, value);
  return value;
}

Commit::Commit(Gpu& gpu, const std::vector<Variable>& variables) : gpu_(gpu) {
  for (const Variable& variable : variables) {
    VariableState& state = VariableState::of(variable);
    targets_.push_back({&state, value_on(gpu, state).value_or(Value())});
  }
}

void Commit::queue(Execution& execution, std::vector<Value>& results) {
  for (Value& result : results) {
    const auto overwrites = [&](const Target& target) { return target.value.memory == result.memory; };
    if (!result.memory || std::ranges::none_of(targets_, overwrites)) continue;
    const Value old = result;
    result = execution.allocate(old.dtype, old.shape);
    copy_elements(gpu_, old.dtype, result.address(), old.address(), old.count());
  }

  // All that can fail comes before the first write.
  Words copies;
  for (std::size_t i = 0; i < targets_.size(); ++i) {
    Value& next = results[results.size() - targets_.size() + i];
    Value& target = targets_[i].value;
    if (targets_[i].variable->is_random_state) {
      target = Value::of(execution.on_host(next));
      continue;
    }
    if (!target.memory || target.shape != next.shape) target = execution.allocate(next.dtype, next.shape);
    copies.insert(copies.end(), {target.address(), execution.on_device(next), next.bytes()});
  }
  // The layout of commit.cuh.
  constexpr std::size_t copy_words = 3, launch_words = 32 * copy_words;
  for (std::size_t first = 0; first < copies.size(); first += launch_words) {
    const std::span<const std::int64_t> some =
        std::span(copies).subspan(first, std::min(launch_words, copies.size() - first));
    Words words(1 + launch_words);
    words[0] = execution.fault();
    std::ranges::copy(some, words.begin() + 1);
    std::int64_t largest = 0;
    for (std::size_t i = copy_words - 1; i < some.size(); i += copy_words) largest = std::max(largest, some[i]);
    Launch launch = one_thread_each(gpu_.kernel({}, kernel_text::commit), divide_up(largest, 64));
    launch.blocks = std::min(launch.blocks, 4 * gpu_.properties().multiprocessors);
    launch.parts = std::ssize(some) / static_cast<std::int64_t>(copy_words);
    gpu_.queue().launch(launch, words);
  }
}

void Commit::publish() {
  for (Target& target : targets_) {
    VariableState& variable = *target.variable;
    const std::scoped_lock lock(variable.mutex);
    if (target.value.host) {
      variable.store(*target.value.host);
      continue;
    }
    variable.note_change();
    variable.on_device = std::make_shared<Resident>(gpu_, std::move(target.value));
    variable.is_only_on_device = true;
  }
}

}  // namespace gyre::cuda
