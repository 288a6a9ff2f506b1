#include "exchange/audio/tensors.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/graph/evaluate.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

Json nest(const float*& next, std::span<const std::int64_t> shape) {
  if (shape.empty()) {
    if (!std::isfinite(*next)) fail<InputError>("a weight of the model is not finite, and JSON cannot hold it");
    return *next++;
  }
  Json list = Json::array();
  for (std::int64_t i = 0; i < shape[0]; ++i) list.push_back(nest(next, shape.subspan(1)));
  return list;
}

void flatten(const Json& lists, const Sizes& shape, std::size_t axis, const std::string& location,
             std::vector<float>& to) {
  if (axis == shape.size()) {
    if (!lists.is_number() || std::abs(lists.as_number()) > std::numeric_limits<float>::max())
      fail<InputError>(location, ": expected float32 numbers in the shape ", shape, ", but found ", excerpt(lists));
    to.push_back(lists.as<float>());
    return;
  }
  if (!lists.is_array() || std::ssize(lists.items()) != shape[axis]) {
    fail<InputError>(location, ": expected the shape ", shape, ", but axis ", axis, " has ",
                     lists.is_array() ? message(lists.items().size(), " elements") : "no list");
  }
  for (const Json& item : lists.items()) flatten(item, shape, axis + 1, location, to);
}

}  // namespace

Json to_lists(const Tensor& tensor) {
  const float* next = tensor.values<float>().data();
  return nest(next, tensor.shape());
}

Tensor from_lists(const Json& lists, const Sizes& shape, const std::string& location) {
  std::vector<float> values;
  flatten(lists, shape, 0, location, values);
  return Tensor::of(shape, values);
}

Tensor with_axes_reversed(const Tensor& tensor) {
  std::vector<int> order;
  for (int axis = tensor.rank(); axis-- > 0;) order.push_back(axis);
  Graph graph;
  const Expr reversed = transpose(graph.constant(tensor), order);
  return evaluate({&reversed, 1}, {})[0];
}

Tensor with_first_gates_swapped(Tensor tensor) {
  const std::span<float> all = tensor.mutable_values<float>();
  const std::size_t gate = all.size() / 3;
  std::ranges::swap_ranges(all.first(gate), all.subspan(gate, gate));
  return tensor;
}

}  // namespace gyre
