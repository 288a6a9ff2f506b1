#include "runtime/cpu/slots.hpp"

#include "core/graph/dim_terms.hpp"
#include "core/graph/op.hpp"

namespace gyre::cpu {

std::int64_t Size::evaluate() const {
  std::int64_t sum = constant_;
  bool overflows = false;
  for (const Term& term : terms_) {
    std::int64_t product = term.factor;
    for (const Slot* atom : term.atoms)
      overflows |= __builtin_mul_overflow(product, integer_at(atom->tensor), &product);
    overflows |= __builtin_add_overflow(sum, product, &sum);
  }
  if (overflows) fail("a size is too large");
  return sum;
}

Slot& Slots::operator[](const Expr& x) {
  const auto [entry, is_new] = slots_.try_emplace(x);
  Slot& slot = entry->second;
  if (is_new) {
    const Op* op = x.node()->op;
    slot.borrows = op == &op::input || op == &op::variable || op == &op::constant;
    if (op == &op::constant) slot.tensor = x.node()->attributes.tensor;
  }
  return slot;
}

Size Slots::size(const Dim& dim) {
  Size size;
  size.constant_ = DimTerms::constant_of(dim);
  for (const DimTerms::Term& term : DimTerms::of(dim)) {
    size.terms_.push_back({term.factor, {}});
    for (const Expr& atom : term.atoms) size.terms_.back().atoms.push_back(&(*this)[atom]);
  }
  return size;
}

Extents Slots::extents(const Shape& shape) {
  std::vector<Size> sizes;
  sizes.reserve(shape.size());
  for (const Dim& dim : shape) sizes.push_back(size(dim));
  return Extents(std::move(sizes));
}

void Slots::prepare(Slot& slot, DType dtype, std::span<const std::int64_t> shape) {
  touch(slot);
  Tensor& tensor = slot.tensor;
  const std::size_t bytes = static_cast<std::size_t>(checked_count(shape)) * size_of(dtype);
  if (bytes > small_bytes && (bytes > TensorStorage::capacity(tensor) || !TensorStorage::is_sole_owner(tensor))) {
    release(slot);
    Spare* best = nullptr;
    for (Spare& spare : pool_) {
      const std::size_t capacity = TensorStorage::capacity(spare.memory);
      // Much larger memory is left for the value that it was made for.
      const bool fits = capacity >= bytes && capacity <= 2 * bytes;
      if (fits && (best == nullptr || capacity < TensorStorage::capacity(best->memory))) best = &spare;
    }
    TensorStorage::drop_memory(tensor);
    if (best != nullptr) TensorStorage::swap_memory(tensor, best->memory);
    allocated_ = allocated_ || best == nullptr;
  }
  TensorStorage::resize(tensor, dtype, shape);
}

void Slots::hand_over(Slot& to, Slot& from, bool take) {
  touch(to);
  if (take && !from.borrows) {
    std::swap(to.tensor, from.tensor);
  } else if (from.tensor.bytes().size() <= small_bytes) {
    TensorStorage::assign(to.tensor, from.tensor);
  } else {
    release(to);
    to.tensor = from.tensor;
  }
}

void Slots::recycle(Tensor& tensor) {
  if (TensorStorage::capacity(tensor) > small_bytes && TensorStorage::is_sole_owner(tensor)) {
    auto spare = pool_.begin();
    while (spare != pool_.end() && TensorStorage::capacity(spare->memory) != 0) ++spare;
    Spare& entry = spare == pool_.end() ? pool_.emplace_back() : *spare;
    TensorStorage::swap_memory(entry.memory, tensor);
    entry.run = run_;
  }
  TensorStorage::drop_memory(tensor);
}

void Slots::finish_run() {
  for (Spare& spare : pool_) {
    if (allocated_ && spare.run != run_) TensorStorage::drop_memory(spare.memory);
  }
  allocated_ = false;
  ++run_;
}

}  // namespace gyre::cpu
