#include "layers/common.hpp"

#include "core/graph/node.hpp"
#include "core/messages/message.hpp"

namespace gyre {

std::int64_t read_size(const Options& options, std::string_view help) {
  return options.required<std::int64_t>("size", help, between(1, max_units));
}

bool read_has_bias(const Options& options) { return options.get("bias", true, "Whether a learned bias is added."); }

bool is_sequence(const NeuralVariable& x) {
  if (x.lengths().defined()) return true;
  if (x.rank() < 2) return false;
  if (to_string(x.train().shape(0)) == "batch") return false;
  if (!x.train().shape(1).is_constant()) return true;
  return is_floating(x.dtype()) ? x.rank() % 2 == 1 : x.rank() == 2;
}

void require_sequence(const NeuralVariable& x, const char* what) {
  if (x.rank() == 3 && is_sequence(x)) return;
  fail(what, " needs a sequence [steps, batch, width], not ", x.train());
}

Expr common_lengths(const std::vector<NeuralVariable>& sequences, const char* what) {
  Expr lengths;
  for (const NeuralVariable& sequence : sequences) {
    const Expr& other = sequence.lengths();
    if (!other.defined() || other.is(lengths)) continue;
    if (!lengths.defined()) {
      lengths = other;
    } else {
      lengths = lengths + check_index(other - lengths, 1, message(what, " needs equal lengths, but their difference"));
    }
  }
  return lengths;
}

Expr uniform_like(const NeuralVariable& x) {
  const Shape& shape = x.train().shape();
  const std::size_t kept = is_sequence(x) ? 2 : 1;
  if (shape.size() <= kept + 1) return x.graph().uniform(x.dtype(), shape);
  Shape rows(shape.begin(), shape.begin() + static_cast<std::ptrdiff_t>(kept + 1));
  for (std::size_t axis = kept + 1; axis < shape.size(); ++axis) rows.back() = rows.back() * shape[axis];
  return reshape(x.graph().uniform(x.dtype(), rows), shape);
}

}  // namespace gyre
