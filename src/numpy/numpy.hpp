#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "gyre/core/tensor.hpp"

// NumPy's files. Faults in them throw `InputError`. Pickled objects are refused.
namespace gyre {

/// An array that is read in parts, and so need not fit in memory.
class ArrayView {
 public:
  /// Gives `count` elements from the one at `first`, in row-major order, as a vector.
  using Read = std::function<Tensor(std::int64_t first, std::int64_t count)>;

  ArrayView(DType dtype, Sizes shape, Read read);
  ArrayView(const Tensor& tensor);

  DType dtype() const { return dtype_; }
  const Sizes& shape() const { return shape_; }
  std::int64_t size() const { return size_; }
  Tensor part(std::int64_t first, std::int64_t count) const { return read_(first, count); }
  /// Hands on all elements, in parts that are whole multiples of `unit`.
  void for_each_part(std::int64_t unit, const std::function<void(const Tensor&)>& take) const;

 private:
  DType dtype_;
  Sizes shape_;
  std::int64_t size_;
  Read read_;
};

/// Takes either byte order and Fortran order. float16 becomes float32, and integers become int32 if their type fits it,
/// else int64. Errors start with `source`.
Tensor parse_npy(std::string_view bytes, const std::string& source);
/// The same without a copy. `bytes` must outlive it.
ArrayView view_npy(std::string_view bytes, const std::string& source);
std::string npy_bytes(const Tensor& tensor);

/// The arrays by name: all of them, or those that `wanted` accepts. Past 256 MiB, the file may unpack to 200 times its
/// size at most.
std::map<std::string, Tensor> read_npz(const std::string& path,
                                       const std::function<bool(const std::string&)>& wanted = {});
/// The same for the bytes of such a file. Each wanted array's .npy file is handed on in pieces, and then `end` is
/// called.
void unpack_npz(std::string_view bytes, const std::string& path, const std::function<bool(const std::string&)>& wanted,
                const std::function<void(std::string_view piece)>& take,
                const std::function<void(const std::string& name)>& end);
/// Whole or not at all. The same arrays give the same bytes.
void write_npz(const std::string& path, const std::map<std::string, Tensor>& arrays);

}  // namespace gyre
