#include "model/file/consistency.hpp"

#include <algorithm>
#include <limits>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"

namespace gyre {
namespace {

constexpr std::int64_t max_count = std::numeric_limits<std::int32_t>::max();
constexpr std::int64_t max_sample_rate = 1'000'000;

void check_range(const Json& holder, const char* key, std::int64_t least, std::int64_t most) {
  const Json* value = holder.find(key);
  if (value != nullptr && (value->as_integer() < least || value->as_integer() > most))
    fail("its ", in_quotes(key), " must be from ", least, " to ", most, ", not ", excerpt(*value));
}

void check_details(const Json& details) {
  check_range(details, "sample_rate", 1, max_sample_rate);
  for (const char* key : {"window", "steps", "horizon", "longest_target"}) check_range(details, key, 0, max_count);
  if (const Json* delays = details.find("delays")) {
    for (const Json& delay : delays->items()) check_range({{"delays", delay}}, "delays", -max_count, max_count);
  }
  if (const Json* analysis = details.find("log_mel")) {
    check_range(*analysis, "hop", 1, max_sample_rate);
    for (const Json& band : analysis->at("bands").items()) check_range(band, "first_bin", 0, max_sample_rate);
  }
  if (const Json* targets = details.find("targets"); targets != nullptr && targets->items().empty())
    fail("its list of target columns is empty");
  const Json* ranges = details.find("control_ranges");
  if (ranges != nullptr &&
      (ranges->items().size() != details.at("controls").items().size() ||
       std::ranges::any_of(ranges->items(), [](const Json& range) { return range.items().size() != 2; }))) {
    fail("it does not have a lowest and a highest value for each control");
  }
}

}  // namespace

void check_consistency(const SavedModel& model) {
  check_details(model.signature.details);
  if (model.config.find("data") != nullptr && model.signature.targets.empty()) fail("it names data, but has no target");
  if (const Json* loss = model.config.find("loss");
      loss != nullptr && loss->is_array() && loss->items().size() != model.outputs.size())
    fail("it does not have a loss for each output");
  for (const SavedModel::Output& output : model.outputs) {
    if (model.decoder ? output.decoding != "decoder" : !output.decoding.empty() && output.decoding != "ctc")
      fail("the output ", in_quotes(output.name), " cannot have the decoding ", in_quotes(output.decoding));
    if (std::ranges::count(model.outputs, output.name, &SavedModel::Output::name) > 1)
      fail("two outputs are named ", in_quotes(output.name));
    if (std::ranges::count(output.value.shape(), Dim(0)) > 0) fail("the output ", in_quotes(output.name), " is empty");
  }
}

}  // namespace gyre
