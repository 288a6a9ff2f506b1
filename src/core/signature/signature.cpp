#include "gyre/core/signature.hpp"

#include <algorithm>
#include <utility>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/core/ops.hpp"

namespace gyre {
namespace {

Expr row_like(const Expr& x, const std::vector<double>& values) {
  return x.graph().constant(Tensor::of(values).cast(x.dtype()));
}

Json fields_to_json(const std::vector<Field>& fields) {
  Json list = Json::array();
  for (const Field& field : fields) {
    list.push_back({{"name", field.name},
                    {"steps", field.steps},
                    {"ragged", field.ragged},
                    {"shape", field.shape},
                    {"labels", field.labels},
                    {"columns", field.columns},
                    {"offset", field.offset},
                    {"scale", field.scale}});
  }
  return list;
}

std::vector<Field> fields_from_json(const Json& list) {
  std::vector<Field> fields;
  for (const Json& item : list.items()) {
    const Field& field = fields.emplace_back(Field{.name = item.at("name").as_string(),
                                                   .steps = item.at("steps").as_string(),
                                                   .ragged = item.at("ragged").as_bool(),
                                                   .shape = item.at("shape").as<Sizes>(),
                                                   .labels = item.at("labels").as<std::vector<std::string>>(),
                                                   .columns = item.at("columns").as<std::vector<std::string>>(),
                                                   .offset = item.at("offset").as<std::vector<double>>(),
                                                   .scale = item.at("scale").as<std::vector<double>>()});
    if (std::ranges::any_of(field.shape, [](std::int64_t size) { return size < 1; })) {
      fail<InputError>(in_quotes(field.name), " has the bad shape ", field.shape);
    }
    for (const std::size_t count : {field.columns.size(), field.offset.size(), field.scale.size()}) {
      if (count != 0 && std::cmp_not_equal(count, field.width())) {
        fail<InputError>(in_quotes(field.name), " has ", field.width(), " columns, not ", count);
      }
    }
  }
  return fields;
}

}  // namespace

std::int64_t Field::width() const {
  if (is_label()) return std::ssize(labels);
  return shape.empty() ? 1 : shape.back();
}

std::string Field::lengths_name() const { return steps == "steps" ? "lengths" : steps + "_lengths"; }

Expr Field::scaled(const Expr& raw) const {
  const Expr centred = offset.empty() ? raw : raw - row_like(raw, offset);
  return scale.empty() ? centred : centred / row_like(raw, scale);
}

Expr Field::unscaled(const Expr& value) const {
  const Expr stretched = scale.empty() ? value : value * row_like(value, scale);
  return offset.empty() ? stretched : stretched + row_like(value, offset);
}

const Field* Signature::find(const std::string& name) const {
  for (const std::vector<Field>* fields : {&inputs, &targets}) {
    if (const auto found = std::ranges::find(*fields, name, &Field::name); found != fields->end()) return &*found;
  }
  return nullptr;
}

Json Signature::to_json() const {
  return {{"inputs", fields_to_json(inputs)},
          {"targets", fields_to_json(targets)},
          {"carry_state", carry_state},
          {"text_unit", text_unit},
          {"details", details}};
}

Signature Signature::from_json(const Json& json) {
  return {.inputs = fields_from_json(json.at("inputs")),
          .targets = fields_from_json(json.at("targets")),
          .carry_state = json.at("carry_state").as_bool(),
          .text_unit = json.at("text_unit").as_string(),
          .details = json.at("details")};
}

}  // namespace gyre
