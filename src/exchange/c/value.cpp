#include "exchange/c/value.hpp"

#include <algorithm>
#include <functional>
#include <numeric>

#include "core/messages/message.hpp"
#include "exchange/c/text.hpp"

namespace gyre::c {
namespace {

/// Strides that show the same elements in the same order under another shape, if there are any.
std::optional<Sizes> restrided(const Sizes& shape, const Sizes& strides, const Sizes& to) {
  Sizes result(to.size());
  std::size_t axis = shape.size();
  // The run of evenly spaced elements that the new axes are being cut from.
  std::int64_t left = 1;
  std::int64_t stride = 0;
  for (std::size_t i = to.size(); i-- > 0;) {
    while (left % to[i] != 0) {
      --axis;
      if (shape[axis] == 1) continue;
      if (left == 1) stride = strides[axis];
      if (strides[axis] != stride * left) return std::nullopt;
      left *= shape[axis];
    }
    result[i] = stride;
    stride *= to[i];
    left /= to[i];
  }
  return result;
}

}  // namespace

Value Value::in(std::shared_ptr<Buffer> buffer, const Sizes& shape) {
  Sizes strides(shape.size());
  std::exclusive_scan(shape.rbegin(), shape.rend(), strides.rbegin(), std::int64_t{1}, std::multiplies());
  const DType dtype = buffer->dtype;
  return {dtype, shape, "@", {{std::move(buffer), strides}}};
}

Value Value::constant(const Tensor& tensor) {
  if (tensor.size() != 1) {
    return in(std::make_shared<Buffer>(Buffer{"", tensor.dtype(), tensor.size(), tensor}), tensor.shape());
  }
  const std::string number = literals(tensor)[0];
  return scalar(tensor.dtype(), number[0] == '-' ? message('(', number, ')') : number).broadcast(tensor.shape());
}

Value Value::combined(DType dtype, const Sizes& shape, std::string_view pattern, const std::vector<Value>& operands) {
  Value result{dtype, shape, "", {}};
  auto next = operands.begin();
  for (const char character : pattern) {
    if (character != '#') {
      result.formula += character;
      continue;
    }
    const Value operand = (next++)->broadcast(shape);
    result.formula += operand.formula;
    result.reads.insert(result.reads.end(), operand.reads.begin(), operand.reads.end());
  }
  return result;
}

std::int64_t Value::size() const {
  return std::accumulate(shape.begin(), shape.end(), std::int64_t{1}, std::multiplies());
}

bool Value::is_dense() const {
  if (!is_stored()) return false;
  const std::optional<Value> flat = reshaped({size()});
  return size() <= 1 || (flat && flat->reads[0].strides[0] == 1);
}

Value Value::broadcast(const Sizes& to) const {
  Value result = *this;
  result.shape = to;
  for (Access& read : result.reads) {
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] == 1) read.strides[axis] = 0;
    }
    read.strides.insert(read.strides.begin(), to.size() - shape.size(), 0);
  }
  return result;
}

Value Value::sliced(std::size_t axis, std::int64_t begin, std::int64_t count) const {
  Value result = *this;
  result.shape[axis] = count;
  for (Access& read : result.reads) read.offset += begin * read.strides[axis];
  return result;
}

Value Value::at(std::size_t axis, const std::string& position) const {
  Value result = *this;
  result.shape.erase(result.shape.begin() + axis);
  for (Access& read : result.reads) {
    const std::int64_t stride = read.strides[axis];
    if (stride != 0) read.moving += stride == 1 ? position + " + " : message(position, " * ", stride, " + ");
    read.strides.erase(read.strides.begin() + axis);
  }
  return result;
}

Value Value::transposed(const Sizes& order) const {
  Value result = *this;
  for (std::size_t axis = 0; axis < order.size(); ++axis) {
    result.shape[axis] = shape[order[axis]];
    for (std::size_t i = 0; i < reads.size(); ++i) result.reads[i].strides[axis] = reads[i].strides[order[axis]];
  }
  return result;
}

Value Value::flipped(std::size_t axis) const {
  Value result = sliced(axis, shape[axis] - 1, shape[axis]);
  for (Access& read : result.reads) read.strides[axis] = -read.strides[axis];
  return result;
}

std::optional<Value> Value::gathered(std::size_t axis, const Tensor& indices) const {
  const Sizes all = indices.to_vector<std::int64_t>();
  const Sizes& sizes = indices.shape();
  Sizes spacings(sizes.size());
  std::int64_t inner = 1;
  for (std::size_t i = sizes.size(); i-- > 0; inner *= sizes[i]) {
    spacings[i] = sizes[i] > 1 ? all[inner] - all[0] : 0;
    for (std::int64_t at = 0; at < std::ssize(all); ++at) {
      if (at / inner % sizes[i] != 0 && all[at] - all[at - inner] != spacings[i]) return std::nullopt;
    }
  }
  Value result = sliced(axis, all[0], 1);
  result.shape.insert(result.shape.erase(result.shape.begin() + axis), sizes.begin(), sizes.end());
  for (Access& read : result.reads) {
    Sizes strides = spacings;
    for (std::int64_t& stride : strides) stride *= read.strides[axis];
    read.strides.insert(read.strides.erase(read.strides.begin() + axis), strides.begin(), strides.end());
  }
  return result;
}

std::optional<Value> Value::reshaped(const Sizes& to) const {
  Value result = *this;
  result.shape = to;
  for (Access& read : result.reads) {
    const std::optional<Sizes> strides = size() == 0 ? Sizes(to.size()) : restrided(shape, read.strides, to);
    if (!strides) return std::nullopt;
    read.strides = *strides;
  }
  return result;
}

std::optional<Value> Value::repacked() const {
  if (!is_stored() || !reads[0].buffer->constant || !reads[0].moving.empty()) return std::nullopt;
  const std::span<const std::byte> from = reads[0].buffer->constant->bytes();
  Tensor packed = Tensor::zeros(dtype, shape);
  std::byte* to = packed.mutable_bytes().data();
  const std::size_t bytes = size_of(dtype);
  for (std::int64_t i = 0; i < packed.size(); ++i) {
    std::int64_t position = reads[0].offset;
    std::int64_t rest = i;
    for (std::size_t axis = shape.size(); axis-- > 0; rest /= shape[axis])
      position += rest % shape[axis] * reads[0].strides[axis];
    to = std::ranges::copy(from.subspan(position * bytes, bytes), to).out;
  }
  return constant(packed);
}

}  // namespace gyre::c
