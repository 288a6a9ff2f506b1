#include "model/file/decoder_roles.hpp"

#include "core/graph/op.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre {

Json decoder_to_json(const DecoderGraph& decoder, const std::function<std::size_t(const Expr&)>& add_result) {
  const auto list_of = [&](const std::vector<DecoderGraph::Part>& parts) {
    Json list = Json::array();
    for (const DecoderGraph::Part& part : parts) {
      Json json = {{"name", part.name}, {"first", add_result(part.first)}, {"given", add_result(part.given)}};
      if (part.next.defined()) json["next"] = add_result(part.next);
      list.push_back(std::move(json));
    }
    return list;
  };
  Json json = {{"memory", list_of(decoder.memory)},
               {"state", list_of(decoder.state)},
               {"token", add_result(decoder.token)},
               {"log_probabilities", add_result(decoder.log_probabilities)}};
  if (decoder.alignment.defined()) json["alignment"] = add_result(decoder.alignment);
  return json;
}

DecoderGraph decoder_from_json(const Json& json, const std::function<Expr(const Json&)>& result,
                               const SavedModel& model) {
  const Dim batch = model.graph->size("batch");
  const auto has_rows = [&](const Expr& x) { return !type_of(x).array && x.rank() > 0 && x.shape(0) == batch; };
  const auto parts_at = [&](const char* key, bool changes) {
    std::vector<DecoderGraph::Part> parts;
    for (const Json& item : json.at(key).items()) {
      const DecoderGraph::Part part{item.at("name").as_string(), result(item.at("first")), result(item.at("given")),
                                    changes ? result(item.at("next")) : Expr()};
      if (!made_by(part.given, op::input) || !has_rows(part.given) || !has_rows(part.first) ||
          (changes && type_of(part.next) != type_of(part.given))) {
        fail("the values of its decoder's ", in_quotes(part.name), " do not fit each other");
      }
      parts.push_back(part);
    }
    if (parts.empty()) fail("its decoder has no ", key);
    return parts;
  };
  const Json* alignment = json.find("alignment");
  DecoderGraph decoder{parts_at("memory", false), parts_at("state", true), result(json.at("token")),
                       result(json.at("log_probabilities")), alignment != nullptr ? result(*alignment) : Expr()};
  const Field* target = model.signature.find(model.outputs[0].target);
  if (target == nullptr || !target->is_label() || !made_by(decoder.token, op::input) ||
      type_of(decoder.token) != Type{int32, {batch}} ||
      type_of(decoder.log_probabilities) != Type{float32, {batch, target->width()}}) {
    fail("its decoder does not take and give the tokens of its target");
  }
  return decoder;
}

}  // namespace gyre
