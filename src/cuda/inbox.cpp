#include "cuda/inbox.hpp"

namespace gyre::cuda {

bool Inbox::Place::holds(const Tensor& other) const {
  return memory && tensor.bytes().data() == other.bytes().data() && tensor.bytes().size() == other.bytes().size();
}

Value Inbox::receive(Gpu& gpu, const Tensor& tensor) {
  Value value = Value::of(tensor);
  if (tensor.size() == 0) return value;
  if (next_.holds(tensor)) std::swap(present_, next_);
  if (!present_.holds(tensor)) {
    present_.tensor = {};
    if (!present_.has_room_for(tensor) || gpu.pool().is_exact) present_.memory = gpu.allocate(value.bytes());
    gpu.queue().upload(present_.memory->address, tensor);
    present_.tensor = tensor;
  }
  value.memory = present_.memory;
  return value;
}

void Inbox::receive_early(Gpu& gpu, const Tensor& tensor) {
  if (tensor.size() == 0 || present_.holds(tensor)) return;
  next_.tensor = {};
  if (!next_.has_room_for(tensor)) next_.memory = gpu.pool().take_new(std::ssize(tensor.bytes()));
  if (!next_.memory) return;
  gpu.upload_meanwhile(next_.memory->address, tensor.bytes());
  next_.tensor = tensor;
}

}  // namespace gyre::cuda
