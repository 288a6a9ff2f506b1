#pragma once

#include "exchange/onnx_import/ports.hpp"

// An ONNX graph has any axes, where the rest of Gyre takes `[steps, batch, ...]`. Each of these gives `model` its
// signature, inputs, outputs and state in that form.
namespace gyre::onnx_import {

/// With `--state`: one loop over the steps, whose body is `call`.
void add_stream_form(const FileGraph& file, const std::vector<Port>& ports, const BuiltGraph& call, SavedModel& model);

/// Without: finds the axes of the steps and the batch, and moves them to the front. Throws `Error`, with the reason as
/// a clause, if the file has no such form.
void add_sequence_form(Translator& translator, const std::vector<Port>& ports, const BuiltGraph& call,
                       SavedModel& model);

}  // namespace gyre::onnx_import
