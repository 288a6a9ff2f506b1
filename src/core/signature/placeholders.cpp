#include "core/signature/placeholders.hpp"

#include <algorithm>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/signature/float64_fields.hpp"

namespace gyre {

std::vector<Placeholder> make_placeholders(Graph& graph, const Signature& signature) {
  std::vector<Placeholder> result;
  const auto has = [&](const std::string& name) {
    return std::ranges::find(result, name, &Placeholder::name) != result.end();
  };
  for (const std::vector<Field>* fields : {&signature.inputs, &signature.targets}) {
    for (const Field& field : *fields) {
      if (has(field.name)) fail<InputError>("the name ", in_quotes(field.name), " is taken; give the field another");
      std::vector<Axis> axes;
      if (field.per_step()) axes.emplace_back(field.steps);
      axes.emplace_back("batch");
      axes.insert(axes.end(), field.shape.begin(), field.shape.end());
      const DType dtype = !field.is_label() && is_float64(signature, field.name) ? float64 : field.dtype();
      result.push_back({field.name, graph.input(field.name, dtype, axes)});
      if (field.ragged && !has(field.lengths_name())) {
        result.push_back({field.lengths_name(), graph.input(field.lengths_name(), int32, {"batch"})});
      }
    }
  }
  return result;
}

Expr placeholder_named(const std::vector<Placeholder>& placeholders, const std::string& name) {
  const auto found = std::ranges::find(placeholders, name, &Placeholder::name);
  if (found == placeholders.end()) fail("the model has no input ", in_quotes(name));
  return found->value;
}

}  // namespace gyre
