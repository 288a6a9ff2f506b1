#include "layers/network/builtins.hpp"

#include "gyre/layers/layers.hpp"
#include "gyre/layers/zoo.hpp"
#include "layers/common.hpp"
#include "layers/decoder.hpp"
#include "layers/losses/likelihoods.hpp"
#include "layers/multiply.hpp"
#include "layers/network/layer_graph.hpp"
#include "layers/penalty.hpp"
#include "layers/recurrent/equation_cell.hpp"
#include "layers/repeat.hpp"
#include "layers/spelling.hpp"
#include "layers/windows.hpp"

namespace gyre {
namespace {

void add_layers(const BuiltinTypes& registry) {
  registry.add<RNN>("rnn", "Elman's recurrent layer, with any activation.");
  registry.add<LSTM>("lstm", "Long short-term memory. Its states are h and c.");
  registry.add<GRU>("gru", "Gated recurrent units.");
  registry.add<MinGRU>("min_gru", "A GRU whose gate and candidate see only the input.");
  registry.add<SLSTM>("slstm", "An LSTM with exponential gates. Its states are h, c, n and m.");
  registry.add<zoo::Mamba>("mamba", "A selective state space, with its projections, short convolution and gate.");
  registry.add<zoo::Mamba2>("mamba2", "Mamba with heads, each of which has one decay.");
  registry.add<zoo::MLSTM>("mlstm", "An LSTM whose memory is a matrix for each head. Its states are C, n and m.");
  registry.add<zoo::GatedDelta>("gated_delta",
                                "Gated DeltaNet: a decaying matrix memory that overwrites a key's value.");
  registry.add<zoo::RWKV7>("rwkv7", "The time mixing of RWKV-7: a delta rule with a decay and a rate for each key.");
  registry.add<zoo::RGLRU>("rg_lru", "The real-gated linear recurrent unit of Griffin.");
  registry.add<zoo::LRU>("lru", "A linear recurrent unit, with a complex diagonal state.");
  registry.add<zoo::CfC>("cfc", "A closed-form continuous-time network, for samples at uneven times.");
  registry.add<zoo::LIF>("lif", "A dense layer and spiking neurons that leak, integrate and fire.");
  registry.add<zoo::ConvLSTM>("conv_lstm", "An LSTM over images, with convolutions for its products.");
  registry.add<EquationCell>("cell", "A recurrent layer written as equations.");

  registry.add<Dense>("dense", "A linear map of the last axis.");
  registry.add<Bias>("bias", "Adds a learned row.");
  registry.add<Maxout>("maxout", "Each unit is the largest of several linear pieces.");
  registry.add<Highway>("highway", "A gate chooses between the input and a transform of it.");
  registry.add<Embedding>("embedding", "A learned vector for each label or token.");
  registry.add<Spelling>("spelling", "A vector for each word, from an LSTM that reads its characters both ways.");
  registry.add<OneHot>("one_hot", "A 1 among zeros for each label or token.");
  registry.add<Dropout>("dropout", "Zeroes elements at random in training.");
  registry.add<ActivityPenalty>("penalty", "Passes its input on, and adds its size to the loss in training.");
  registry.add<LayerNorm>("layer_norm", "Standardises each row.");
  registry.add<zoo::RMSNorm>("rms_norm", "Divides each row by its root mean square.");
  registry.add<BatchNorm>("batch_norm", "Standardises each channel over the batch's real steps.");
  registry.add<Attention>("attention",
                          "Takes a query, keys and values; each of the last two defaults to the one before.");
  registry.add<Decoder>("decoder", "Writes a target sequence a token at a time, from the output of an encoder.");
  registry.add<Conv1d>("conv1d", "A convolution along the steps.");
  registry.add<Conv2d>("conv2d", "A convolution over images [channels, height, width].");
  registry.add<Pool2d>("pool2d", "The largest value or the mean of each window of an image.");
  registry.add<Pool>("pool", "One vector for each sequence.");

  registry.add<Reshape>("reshape", "Gives the axes after the batch another shape.");
  registry.add<Flatten>("flatten", "Joins the axes after the batch into one.");
  registry.add<Transpose>("transpose", "Reorders the axes.");
  registry.add<Reverse>("reverse", "Turns each sequence around.");
  registry.add<Concatenate>("concatenate", "Joins its inputs along the last axis. A vector is repeated at each step.");
  registry.add<Add>("add", "Adds inputs of one width. A vector is repeated at each step.");
  registry.add<Multiply>("multiply", "Multiplies inputs of one width. A vector is repeated at each step.");
  registry.add<Skip>("skip", "Adds channels of the model's input, or of a second one that it names.");
  registry.add<Segments>("segments", "Joins each run of steps into one wider step.");
  registry.add<LastSteps>("last_steps", "Joins the last steps of each sequence into one vector.");
  registry.add<WindowNorm>("window_norm", "Runs its layers on windows without their level, and adds it to the output.");
  registry.add<EachColumn>("each_column", "Runs its layers on each column apart, with the same weights.");
  registry.add<NumberedGroup>("chain", "Layers that are numbered from 0 unless named, as in PyTorch's Sequential.");
  registry.add<LayerGroup>("block", "A model within the model, whose own input is \"input\", then \"input_2\".");
  registry.add<Repeat>("repeat", "Copies of a block in a row, numbered from 0, each with weights of its own.");

  for (const ActivationFunction& function : activation_functions()) {
    registry.add<Layer>(function.name, function.help, [name = function.name](const Options& options) {
      return std::unique_ptr<Layer>(new Activation(name, options));
    });
  }
  registry.add<PReLU>("prelu", "A rectifier that learns its slope below zero.");
}

void add_losses(const BuiltinTypes& registry) {
  registry.add<CrossEntropy>("cross_entropy", "Of logits, against labels.");
  registry.add<BinaryCrossEntropy>("binary_cross_entropy", "Of logits, against two labels or numbers from 0 to 1.");
  registry.add<MeanSquaredError>("mse", "The mean squared error.");
  registry.add<MeanAbsoluteError>("mae", "The mean absolute error.");
  registry.add<Huber>("huber", "Quadratic for small errors and linear for large ones.");
  registry.add<CTC>("ctc", "Connectionist temporal classification: of logits, against a transcript with no alignment.");
  registry.add<ErrorToSignal>("error_to_signal", "The energy of the error over that of the target, for sound.");
  registry.add<Quantile>("quantile", "The pinball loss. Predicts all columns for one quantile, then for the next.");
  registry.add<Gaussian>("gaussian", "A normal likelihood. Predicts the means, then the standard deviations.");
  registry.add<StudentT>("student_t", "A likelihood with heavy tails. Predicts quantiles, as the quantile loss does.");
  registry.add<NegativeBinomial>("negative_binomial",
                                 "A likelihood of counts. Predicts the means, then the standard deviations.");
}

class BuiltinInitializer final : public InitializerType {
 public:
  explicit BuiltinInitializer(Initializer initializer) : initializer_(std::move(initializer)) {}

  Tensor operator()(const Sizes& shape, std::uint64_t seed) const override { return initializer_(shape, seed); }

 private:
  Initializer initializer_;
};

double read_gain(const Options& options) { return options.get("gain", 1.0, "A factor on all values."); }

init::Distribution read_distribution(const Options& options, const char* fallback) {
  const std::string name = options.get("distribution", fallback, "What is drawn from.", one_of({"uniform", "normal"}));
  return name == "normal" ? init::Distribution::normal : init::Distribution::uniform;
}

void add_initializers(const BuiltinTypes& registry) {
  const auto add = [&](const char* name, const char* help, Initializer (*read)(const Options&)) {
    registry.add<InitializerType>(name, help, [read](const Options& options) {
      return std::unique_ptr<InitializerType>(new BuiltinInitializer(read(options)));
    });
  };
  add("constant", "One value everywhere.",
      [](const Options& options) { return init::constant(options.get("value", 0.0, "The value.")); });
  add("uniform", "Uniform between two bounds.", [](const Options& options) {
    const auto low = options.required<double>("low", "The lower bound.");
    const auto high = options.required<double>("high", "The upper bound.");
    if (options.given("low") && options.given("high") && high <= low) options.fail("high", "must be above \"low\"");
    return init::uniform(low, high);
  });
  add("normal", "A normal distribution.", [](const Options& options) {
    const double mean = options.get("mean", 0.0, "Its mean.");
    return init::normal(mean, options.get("deviation", 1.0, "Its standard deviation.", above(0)));
  });
  add("xavier", "A variance of 2 / (inputs + outputs).", [](const Options& options) {
    const double gain = read_gain(options);
    return init::xavier(gain, read_distribution(options, "uniform"));
  });
  add("he", "A variance of 2 / inputs, for rectifiers.", [](const Options& options) {
    const double slope = options.get("slope", 0.0, "The rectifier's slope below zero.");
    return init::he(slope, read_distribution(options, "normal"));
  });
  add("orthogonal", "A random matrix with orthonormal rows or columns.",
      [](const Options& options) { return init::orthogonal(read_gain(options)); });
  add("identity", "The identity matrix.", [](const Options& options) { return init::identity(read_gain(options)); });
}

}  // namespace

void add_builtins(const BuiltinTypes& registry) {
  add_layers(registry);
  add_losses(registry);
  add_initializers(registry);
}

}  // namespace gyre
