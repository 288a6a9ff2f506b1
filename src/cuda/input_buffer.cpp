#include "cuda/input_buffer.hpp"

namespace gyre::cuda {

bool InputBuffer::Slot::holds(const Tensor& other) const {
  return memory && tensor.bytes().data() == other.bytes().data() && tensor.bytes().size() == other.bytes().size();
}

Value InputBuffer::receive(Gpu& gpu, const Tensor& tensor) {
  Value value = Value::of(tensor);
  if (tensor.size() == 0) return value;
  if (next_.holds(tensor)) std::swap(current_, next_);
  if (!current_.holds(tensor)) {
    current_.tensor = {};
    if (!current_.has_room_for(tensor) || gpu.pool().is_exact) current_.memory = gpu.allocate(value.bytes());
    gpu.queue().upload(current_.memory->address, tensor);
    current_.tensor = tensor;
  }
  value.memory = current_.memory;
  return value;
}

void InputBuffer::prefetch(Gpu& gpu, const Tensor& tensor) {
  if (tensor.size() == 0 || current_.holds(tensor)) return;
  next_.tensor = {};
  if (!next_.has_room_for(tensor)) next_.memory = gpu.pool().take_new(std::ssize(tensor.bytes()));
  if (!next_.memory) return;
  gpu.upload_concurrently(next_.memory->address, tensor.bytes());
  next_.tensor = tensor;
}

}  // namespace gyre::cuda
