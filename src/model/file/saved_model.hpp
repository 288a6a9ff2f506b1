#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/signature/decoder_graph.hpp"
#include "core/signature/placeholders.hpp"
#include "gyre/core/graph.hpp"
#include "gyre/core/json.hpp"
#include "gyre/core/signature.hpp"

namespace gyre {

/// All that a model file holds. The values are the test side of `graph`, which may draw no random numbers.
struct SavedModel {
  struct Output {
    /// "output" where there is only one.
    std::string name;
    /// In raw units, or probabilities: `[steps, batch, ...]` if `per_step`, else `[batch, ...]`.
    Expr value;
    bool per_step = true;
    /// Integers `[batch]`; undefined if every row is full.
    Expr lengths;
    /// The target that it predicts, whose labels name the classes. May be empty.
    std::string target;
    /// As `Model::Output::decoding`.
    std::string decoding;
  };
  struct Measure {
    std::string name;
    Expr value;
  };

  std::shared_ptr<Graph> graph;
  /// With every default filled in, and without "data_dir": a file holds no path of the machine that wrote it.
  Json config;
  Signature signature;
  /// `make_placeholders(*graph, signature)`. Outputs and `state` need no targets.
  std::vector<Placeholder> inputs;
  std::vector<Output> outputs;
  /// What evaluation needs of a batch, such as its loss and count. The trainer names them.
  std::vector<Measure> measures;
  /// The writes to carried state, all of which is made by `Graph::carried_state`. Its values are not saved.
  Updates state;
  /// Parameters and statistics, saved under their names with their present values. Every other variable that the graph
  /// reads must be in `state`.
  std::vector<Variable> weights;
  /// Further names that PyTorch has for tied weights, each with the weight's own name.
  std::map<std::string, std::string> aliases;
  /// Whether a run in chunks with `state` carried equals a whole run, so that the model can stream and generate.
  bool causal = false;
  /// False if only the graph shows that, and some layer does not say so.
  bool says_causal = true;
  /// The first layer that is not causal, in words for a message. May be empty.
  std::string non_causal_layer;
  /// With one, the only output has the `decoding` "decoder", and needs the target: it is what training sees.
  std::optional<DecoderGraph> decoder;
  /// What `predict --show` can give, as the text that shown_graph.hpp reads. Empty in older files.
  std::string shown;
  /// For an imported model, its own graph, as the text that named_call.hpp reads. If that has no form with steps and a
  /// batch, the signature and the outputs are empty.
  std::string named_call;
};

/// Holds a causal model to its graph: keeps the carries of its loops over the steps as state, or marks it as not causal
/// if anything else relates steps. With `has_weights`, state that a layer keeps by hand is tried on a few steps.
void complete_stream_state(SavedModel& model, bool has_weights);

/// For a model that is not causal: why it cannot run step by step, as a clause.
std::string why_not_causal(const SavedModel& model);

/// For a model without outputs, which `load_model` refuses: what can be done with it.
std::string why_only_by_name();

/// Whole or not at all.
void save_model(const std::string& path, const SavedModel& model);

/// The path itself, or the model file in a run folder.
std::string model_file_at(const std::string& path);

/// From a model file or a run folder. Throws `InputError` for a file that is damaged or from a newer version.
SavedModel load_model(const std::string& path);
/// These two also take an imported model that runs only by name.
SavedModel load_any_model(const std::string& path);
SavedModel parse_model(std::string_view bytes, const std::string& source);

}  // namespace gyre
