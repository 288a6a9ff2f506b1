// Ops with no operands: inputs, variables, constants and sizes.
#include <algorithm>

#include "core/ops/support.hpp"

namespace gyre {
namespace {

Type declared_type(const Node& node) { return {node.attributes.dtype, node.attributes.dims}; }

template <std::size_t Dims>
Type size_type(const Node& node) {
  expect_attributes(node, 0, Dims);
  return {int64, {}};
}

void give(const Evaluation& e, std::int64_t size) { *elements<std::int64_t>(e.result) = size; }

}  // namespace

const Op op::input{.name = "input", .infer = declared_type};

const Op op::symbol{.name = "symbol", .infer = size_type<0>};

const Op op::variable{.name = "variable", .infer = [](const Node& node) {
                        expect(node, node.attributes.variable.defined(), "it names no variable");
                        return declared_type(node);
                      }};

const Op op::constant{.name = "constant", .infer = [](const Node& node) {
                        const Tensor& value = node.attributes.tensor;
                        return Type{value.dtype(), Shape(value.shape().begin(), value.shape().end())};
                      }};

const Op op::parameter{.name = "parameter"};

const Op op::size_value{.name = "size_value",
                        .infer = size_type<1>,
                        .evaluate = [](const Evaluation& e) { give(e, e.dims[0]); },
                        .traits = {.cheap = true}};

const Op op::size_floor_divide{
    .name = "size_floor_divide",
    .infer = size_type<2>,
    // Dividing by an empty size gives 0, so that an empty tensor can be reshaped.
    .evaluate = [](const Evaluation& e) { give(e, e.dims[1] == 0 ? 0 : (Dim(e.dims[0]) / e.dims[1]).value()); },
    .traits = {.cheap = true}};

const Op op::size_larger{.name = "size_larger",
                         .infer = size_type<2>,
                         .evaluate = [](const Evaluation& e) { give(e, std::max(e.dims[0], e.dims[1])); },
                         .traits = {.cheap = true}};

const Op op::size_smaller{.name = "size_smaller",
                          .infer = size_type<2>,
                          .evaluate = [](const Evaluation& e) { give(e, std::min(e.dims[0], e.dims[1])); },
                          .traits = {.cheap = true}};

const Op op::iota{.name = "iota",
                  .infer =
                      [](const Node& node) {
                        expect_attributes(node, 0, 1);
                        expect(node, node.attributes.dtype != boolean, "booleans cannot count");
                        return declared_type(node);
                      },
                  .evaluate =
                      [](const Evaluation& e) {
                        with_type(e.result.dtype(), [&]<class T>(T) {
                          for (std::int64_t i = 0; i < e.dims[0]; ++i) elements<T>(e.result)[i] = static_cast<T>(i);
                        });
                      },
                  .traits = {.cheap = true}};

std::vector<const Op*> leaf_ops() {
  return {&op::input,        &op::symbol,     &op::variable,          &op::constant,
          &op::parameter,    &op::size_value, &op::size_floor_divide, &op::size_larger,
          &op::size_smaller, &op::iota};
}

}  // namespace gyre
