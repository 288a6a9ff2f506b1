#include "cuda/rows/arguments.hpp"

#include <algorithm>

#include "core/messages/message.hpp"

namespace gyre::cuda {
namespace {

std::string member(const Argument& argument, std::ptrdiff_t position) {
  constexpr const char* names[] = {"buffer", "tensor", "size", "matrix"};
  return message(names[static_cast<int>(argument.kind)], position);
}

}  // namespace

std::string Arguments::name(const Argument& argument) {
  auto known = std::ranges::find_if(all_, [&](const Argument& other) {
    return other.kind == argument.kind && other.index == argument.index && other.tensor.is(argument.tensor) &&
           other.size == argument.size;
  });
  if (known == all_.end()) known = all_.insert(known, argument);
  return "p." + member(argument, known - all_.begin());
}

std::string Arguments::size(const Dim& dim) {
  return dim.is_constant() ? message(dim.value(), "LL") : name({Argument::Kind::size, -1, {}, dim});
}

std::string Arguments::row_size(const Dim& dim) {
  return dim.is_constant() ? message(dim.value()) : message("int(", size(dim), ")");
}

std::string Arguments::declaration(DType lengths) const {
  std::string text =
      message("struct Arguments {\n  Index rows, first_step, steps, all_steps;\n  const ", lengths, "* lengths;\n");
  for (const Argument& argument : all_) {
    const bool holds_booleans = argument.tensor.defined() && argument.tensor.dtype() == boolean;
    const char* type = argument.kind == Argument::Kind::size ? "Index"
                       : argument.kind == Argument::Kind::matrix
                           ? "struct { const float* data; Index depth_stride, column_stride; }"
                       : holds_booleans ? "bool*"
                                        : "float*";
    text += message("  ", type, " ", member(argument, &argument - all_.data()), ";\n");
  }
  return text + "};\n";
}

}  // namespace gyre::cuda
