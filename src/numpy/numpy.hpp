#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "gyre/core/tensor.hpp"

// NumPy's files. Faults in them throw `InputError`. Pickled objects are refused.
namespace gyre {

/// Takes either byte order and Fortran order. float16 becomes float32, and integers become int32 if their type fits it,
/// else int64. Errors start with `source`.
Tensor parse_npy(std::string_view bytes, const std::string& source);
std::string npy_bytes(const Tensor& tensor);

/// The arrays by name: all of them, or those that `wanted` accepts. Past 256 MiB, the file may unpack to 200 times its
/// size at most.
std::map<std::string, Tensor> read_npz(const std::string& path,
                                       const std::function<bool(const std::string&)>& wanted = {});
/// Whole or not at all. The same arrays give the same bytes.
void write_npz(const std::string& path, const std::map<std::string, Tensor>& arrays);

}  // namespace gyre
