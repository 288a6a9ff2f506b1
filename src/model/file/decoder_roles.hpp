#pragma once

#include <functional>

#include "model/file/saved_model.hpp"

// Which results of a model file's graph are its encoder and decoder step.
namespace gyre {

/// `add_result` gives a value's position among the results.
Json decoder_to_json(const DecoderGraph& decoder, const std::function<std::size_t(const Expr&)>& add_result);

/// Throws unless the values fit each other and the model's output.
DecoderGraph decoder_from_json(const Json& json, const std::function<Expr(const Json&)>& result,
                               const SavedModel& model);

}  // namespace gyre
