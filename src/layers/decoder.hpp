#pragma once

#include <optional>
#include <vector>

#include "core/signature/decoder_graph.hpp"
#include "gyre/core/signature.hpp"
#include "gyre/layers/attention.hpp"
#include "gyre/layers/embedding.hpp"
#include "gyre/layers/recurrent.hpp"
#include "gyre/layers/registry.hpp"

namespace gyre {

/// The config's "decoder". It takes an encoder's output, and gives the logits of each target token after those before.
/// A second input is the vector that its state starts from.
class Decoder final : public Layer {
 public:
  Decoder(const Options& options, const Registry& registry);

  /// Whether these are sequences of their own lengths that end in the end token.
  static bool can_write(const Field& target);
  /// Before the call. `tokens` are the field's, with their lengths.
  void set_target(const Field& field, const NeuralVariable& tokens);

  /// After the call: adds the test side of one step to the graph, on inputs of its own.
  DecoderGraph trace_step();

 private:
  /// What the steps know of the source: a memory with attention, and else its summary.
  struct Source {
    Attention::Memory memory;
    NeuralVariable summary;
  };
  /// The cell's position and then, if the new state is the attention's query, the last context; or the last output.
  using State = std::vector<NeuralVariable>;
  struct Stepped {
    State state;
    NeuralVariable output;
    NeuralVariable context;
    NeuralVariable weights;
  };

  void add_cell(const Options& cell, const Registry& registry);
  void add_attention(const Options& attention);

  /// Whether the attention's query is the cell's last output, and the cell does not keep that itself.
  bool keeps_output() const { return attention_ != nullptr && !new_state_is_query_ && !cell_->output_is_state(); }

  NeuralVariable combine(const std::vector<NeuralVariable>& inputs) override;
  void read_source(const std::vector<NeuralVariable>& inputs);
  Stepped step(const NeuralVariable& embedded, State state, const Source& source);
  NeuralVariable read_out(const NeuralVariable& output, const NeuralVariable& context, const NeuralVariable& embedded);
  /// The outputs, the contexts and the embedded tokens that the steps took.
  std::vector<NeuralVariable> run_teacher_forced(const NeuralVariable& embedded);
  std::vector<NeuralVariable> run_scheduled_sampling(const NeuralVariable& embedded);

  std::int64_t embedding_size_;
  Embedding& embedding_;
  Dense& start_;
  Dense& output_;
  RecurrentLayer* cell_ = nullptr;
  int layers_ = 1;
  std::int64_t cell_size_ = 0;
  Attention* attention_ = nullptr;
  bool new_state_is_query_ = false;
  std::vector<Layer*> readout_;
  double sampling_rate_ = 0;
  std::int64_t sampling_ramp_ = 0;

  NeuralVariable target_;
  Source source_;
  State first_state_;
};

}  // namespace gyre
