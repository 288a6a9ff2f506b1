#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <string_view>

#include "gyre/core/tensor.hpp"

// The module `gyre._core`, which ../gyre/_core.pyi describes. Options and descriptions cross as JSON text.
namespace gyre::python {

namespace nb = nanobind;

/// Anything with a buffer or DLPack. The package makes it contiguous first.
using Array = nb::ndarray<nb::ro, nb::c_contig, nb::device::cpu>;

Tensor copy_of(const Array& array);
/// The array's own memory where kernels can safely read it, and else a copy. See `TensorStorage::borrow`.
Tensor borrowed(const Array& array);
std::map<std::string, Tensor> copies_of(const std::map<std::string, Array>& arrays);

/// A DLPack capsule that shares the tensor's memory, and keeps it alive. Releasing that takes no GIL.
nb::object shared_capsule(const Tensor& tensor);
/// A writable NumPy array with memory of its own.
nb::object own_array(Tensor tensor);

inline std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }
inline nb::bytes bytes_of(std::string_view text) { return nb::bytes(text.data(), text.size()); }

template <class Work>
auto without_gil(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

void bind_commands(nb::module_& module);
void bind_model(nb::module_& module);
void bind_stream(nb::module_& module);
void bind_layers(nb::module_& module);
void bind_tables(nb::module_& module);

}  // namespace gyre::python
