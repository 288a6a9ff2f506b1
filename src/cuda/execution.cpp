#include "cuda/execution.hpp"

#include <chrono>
#include <utility>

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"
#include "cuda/tensor_kernels.hpp"
#include "kernel_text.hpp"

namespace gyre::cuda {
namespace {

/// As in check.cuh. `check` counts from 1.
struct Fault {
  std::int64_t check = 0, position = 0, value = 0;
};

}  // namespace

void Execution::start_call() {
  throwers_.clear();
  if (fault_) return;
  fault_ = gpu.allocate(sizeof(Fault));
  gpu.queue().upload(fault(), Tensor::zeros(int64, {sizeof(Fault) / sizeof(Fault::check)}));
}

void Execution::abandon_call() noexcept {
  gpu.queue().abandon();
  values_.clear();
  wanted_.clear();
  fault_.reset();
}

Value& Execution::operator[](const Expr& x) {
  if (!made_by(x, op::constant)) return values_.at(x);
  if (const auto known = context.constants.find(x); known != context.constants.end()) return known->second;
  Value constant = Value::of(x.node()->attributes.tensor);
  constant.memory = gpu.allocate(constant.bytes());
  gpu.queue().upload(constant.address(), *constant.host);
  return context.constants[x] = std::move(constant);
}

void Execution::release(const Expr& x) {
  if (x.rank() != 0 || !is_integer(x.dtype()) || type_of(x).array) values_.erase(x);
}

std::int64_t Execution::size(const Dim& dim) {
  if (dim.is_constant()) return dim.value();
  return DimTerms::evaluate(dim, [&](const Expr& atom) { return Dim(integer_at(on_host((*this)[atom]))); }).value();
}

Sizes Execution::sizes(const Shape& shape) {
  Sizes result;
  result.reserve(shape.size());
  for (const Dim& dim : shape) result.push_back(size(dim));
  return result;
}

Value Execution::allocate(DType dtype, Sizes shape) const {
  Value value{dtype, std::move(shape)};
  value.memory = gpu.allocate(value.bytes());
  return value;
}

Address Execution::on_device(Value& value) {
  if (value.memory || value.count() == 0) return value.address();
  value.memory = gpu.allocate(value.bytes());
  if (value.bytes() > Queue::staged_bytes) {
    gpu.queue().upload(value.address(), *value.host);
  } else {
    copy_elements(gpu, value.dtype, value.address(), gpu.queue().stage(value.host->bytes()), value.count());
  }
  return value.address();
}

const Tensor& Execution::on_host(Value& value) {
  if (value.host) return *value.host;
  Tensor tensor;
  TensorStorage::resize(tensor, value.dtype, value.shape);
  collect(value, tensor);
  wait();
  return value.host.emplace(std::move(tensor));
}

void Execution::check_each(Value& integers, const char* accepts, std::int64_t limit, ErrorThrower thrower) {
  if (integers.count() == 0) return;
  const Kernel kernel =
      gpu.kernel(message("using T = ", integers.dtype, ";\n#define ACCEPTS ", accepts), kernel_text::check);
  const Address values = on_device(integers);
  throwers_.push_back(std::move(thrower));
  gpu.queue().launch(one_thread_each(kernel, integers.count()),
                     Words{fault(), values, integers.count(), limit, std::ssize(throwers_)});
}

void Execution::collect(const Value& from, Tensor& to) { wanted_.emplace_back(from, &to); }

void Execution::wait() {
  Queue& queue = gpu.queue();
  const std::span<std::byte> pinned_memory = gpu.pinned_memory();
  if (!throwers_.empty()) queue.download(pinned_memory.first(sizeof(Fault)), fault());
  std::vector<std::pair<std::span<std::byte>, std::span<std::byte>>> deliveries;
  std::span<std::byte> room = pinned_memory.subspan(sizeof(Fault));
  for (const auto& [from, to] : std::exchange(wanted_, {})) {
    const std::span<std::byte> bytes = to->mutable_bytes();
    const bool fits = bytes.size() <= room.size();
    queue.download(fits ? room.first(bytes.size()) : bytes, from.address());
    if (!fits) continue;
    deliveries.emplace_back(bytes, room);
    room = room.subspan(bytes.size());
  }
  queue.wait();
  for (const auto& [to, from] : deliveries) copy_bytes(to.data(), from.data(), to.size());

  const std::vector<ErrorThrower> throwers = std::exchange(throwers_, {});
  Fault found;
  if (!throwers.empty()) copy_bytes(&found, pinned_memory.data(), sizeof(Fault));
  if (found.check != 0) throwers.at(static_cast<std::size_t>(found.check - 1))(found.position, found.value);
}

void Execution::time(std::string_view layer, const std::string& name, const std::function<void()>& work) {
  gpu.queue().wait();
  const auto start = std::chrono::steady_clock::now();
  work();
  gpu.queue().wait();
  ProfileEntry& entry =
      profile_.try_emplace({std::string(layer), name}, ProfileEntry{std::string(layer), name}).first->second;
  entry.seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  ++entry.calls;
}

std::vector<ProfileEntry> Execution::profile() const {
  std::vector<ProfileEntry> entries;
  for (const auto& entry : profile_) entries.push_back(entry.second);
  return entries;
}

}  // namespace gyre::cuda
