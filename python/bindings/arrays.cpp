#include "bindings.hpp"
#include "core/graph/tensor_storage.hpp"

namespace gyre::python {
namespace {

nb::dlpack::dtype dlpack_type(DType dtype) {
  nb::dlpack::dtype type;
  with_type(dtype, [&]<class T>(T) { type = nb::dtype<T>(); });
  return type;
}

DType type_of_elements(const Array& array) {
  for (const DType dtype : {float32, float64, int32, int64, boolean}) {
    if (dlpack_type(dtype) == array.dtype()) return dtype;
  }
  fail("an array must hold float32, float64, int32, int64 or bool; convert it");
}

Sizes sizes_of(const Array& array) { return {array.shape_ptr(), array.shape_ptr() + array.ndim()}; }

}  // namespace

Tensor copy_of(const Array& array) {
  Tensor tensor;
  TensorStorage::resize(tensor, type_of_elements(array), sizes_of(array));
  copy_bytes(TensorStorage::data(tensor), array.data(), array.nbytes());
  return tensor;
}

Tensor borrowed(const Array& array) {
  // Reading past the end cannot fault while it stays on the page of the last element.
  constexpr std::uintptr_t smallest_page = 4096;
  const auto first = reinterpret_cast<std::uintptr_t>(array.data());
  const std::uintptr_t last = first + array.nbytes() - 1;
  const bool is_safe = array.nbytes() > 0 && first % TensorStorage::alignment == 0 &&
                       last / smallest_page == (last + TensorStorage::alignment) / smallest_page;
  return is_safe ? TensorStorage::borrow(type_of_elements(array), sizes_of(array), array.data()) : copy_of(array);
}

std::map<std::string, Tensor> copies_of(const std::map<std::string, Array>& arrays) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [name, array] : arrays) tensors.emplace(name, copy_of(array));
  return tensors;
}

nb::object shared_array(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  return nb::ndarray<nb::numpy>(TensorStorage::data(tensor), shape.size(), shape.data(), owner, nullptr,
                                dlpack_type(tensor.dtype()))
      .cast();
}

nb::object own_array(Tensor tensor) {
  tensor.mutable_bytes();
  return shared_array(tensor);
}

}  // namespace gyre::python
