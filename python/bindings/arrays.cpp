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

/// DLPack's `DLManagedTensor`, followed by what keeps the memory alive.
struct ExportedTensor {
  nb::dlpack::dltensor description;
  void* context = nullptr;
  void (*release)(ExportedTensor*) = [](ExportedTensor* self) { delete self; };
  Tensor tensor;
  Sizes shape = tensor.shape();
};

/// Whoever takes the tensor renames the capsule.
void release_if_unused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, "dltensor") != 0)
    delete static_cast<ExportedTensor*>(PyCapsule_GetPointer(capsule, "dltensor"));
}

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

nb::object shared_capsule(const Tensor& tensor) {
  auto* const exported = new ExportedTensor{.tensor = tensor};
  exported->description = {.data = TensorStorage::data(tensor),
                           .device = {.device_type = nb::device::cpu::value},
                           .ndim = tensor.rank(),
                           .dtype = dlpack_type(tensor.dtype()),
                           .shape = exported->shape.data()};
  PyObject* const capsule = PyCapsule_New(exported, "dltensor", release_if_unused);
  if (capsule != nullptr) return nb::steal(capsule);
  delete exported;
  throw nb::python_error();
}

nb::object own_array(Tensor tensor) {
  void* const data = tensor.mutable_bytes().data();
  const std::vector<std::size_t> shape(tensor.shape().begin(), tensor.shape().end());
  const nb::capsule owner(new Tensor(tensor), [](void* held) noexcept { delete static_cast<Tensor*>(held); });
  return nb::ndarray<nb::numpy>(data, shape.size(), shape.data(), owner, nullptr, dlpack_type(tensor.dtype())).cast();
}

}  // namespace gyre::python
