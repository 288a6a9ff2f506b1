#include "exchange/onnx_import/ports.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "core/graph/dim_terms.hpp"
#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "gyre/core/ops.hpp"
#include "model/file/graph_limits.hpp"

namespace gyre::onnx_import {
namespace {

constexpr std::size_t max_ports = 1000;

/// One use of a flag, such as `--shape input=1,576`.
struct Flag {
  const char* name;
  std::string_view text;

  template <class... Parts>
  [[noreturn]] void reject(const Parts&... parts) const {
    fail<InputError>(name, ' ', in_quotes(text), ": ", parts...);
  }

  std::size_t position_of(std::string_view wanted, const std::vector<Declaration>& all, const char* kind) const {
    std::vector<std::string> names;
    for (const Declaration& declared : all) names.push_back(declared.name);
    const auto found = std::ranges::find(names, wanted);
    if (found == names.end()) reject("the file has no ", kind, ' ', in_quotes(wanted), "; ", suggestion(wanted, names));
    return static_cast<std::size_t>(found - names.begin());
  }

  std::size_t input(const FileGraph& graph, const char* form) const {
    if (text.find('=') == std::string_view::npos) reject("write it as ", form);
    return position_of(text.substr(0, text.rfind('=')), graph.inputs, "input");
  }

  std::string_view value() const { return text.substr(text.rfind('=') + 1); }

  /// The value's parts, which may be in brackets as Python prints them.
  std::vector<std::string> items() const {
    std::vector<std::string> parts(1);
    for (const char letter : value()) {
      if (letter == ',') {
        parts.emplace_back();
      } else if (std::string_view(" []()").find(letter) == std::string_view::npos) {
        parts.back() += letter;
      }
    }
    if (parts.back().empty()) parts.pop_back();
    return parts;
  }
};

template <class T>
std::optional<T> number_in(const std::string& text) {
  T number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(number) : std::nullopt;
}

std::string axes_text(const std::vector<Declaration::Axis>& axes) {
  std::string text;
  for (const Declaration::Axis& axis : axes)
    text += (text.empty() ? "" : ",") + (axis.size ? message(*axis.size) : axis.name.empty() ? "?" : axis.name);
  return text;
}

/// `renamed` gains what the file's own names of free axes have become.
std::vector<Declaration::Axis> given_shape(const Flag& flag, const Declaration& declared,
                                           std::multimap<std::string, Declaration::Axis>& renamed) {
  std::vector<Declaration::Axis> axes;
  for (const std::string& item : flag.items()) {
    const std::optional<std::int64_t> size = number_in<std::int64_t>(item);
    if (size ? *size < 0 : item.empty() || std::isalpha(static_cast<unsigned char>(item[0])) == 0)
      flag.reject(in_quotes(item), " is no size; write numbers, or a word for a free axis, as in steps,1,40");
    axes.push_back({size, size ? "" : item});
  }
  if (!declared.shape) return axes;
  const auto suits = [](const Declaration::Axis& own, const Declaration::Axis& given) {
    return !own.size || own.size == given.size;
  };
  if (!std::ranges::equal(*declared.shape, axes, suits))
    flag.reject("the file has the shape [", axes_text(*declared.shape), "] for it, whose fixed sizes cannot change");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (!(*declared.shape)[i].name.empty()) renamed.emplace((*declared.shape)[i].name, axes[i]);
  }
  return axes;
}

Tensor given_constant(const Flag& flag, DType dtype) {
  std::vector<double> reals;
  Sizes integers;
  for (std::string item : flag.items()) {
    if (dtype == boolean)
      item = item == "true" || item == "True" ? "1" : item == "false" || item == "False" ? "0" : item;
    const std::optional<double> real = number_in<double>(item);
    if (!real) flag.reject(in_quotes(item), " is no number");
    reals.push_back(*real);
    integers.push_back(number_in<std::int64_t>(item).value_or(Tensor(*real).item<std::int64_t>()));
    if (!is_floating(dtype) && Tensor(integers.back()).cast(dtype).item<double>() != *real)
      flag.reject("the input is ", dtype, ", which cannot hold ", item);
  }
  if (reals.empty()) flag.reject("give it a number");
  return (is_floating(dtype) ? Tensor::of(reals) : Tensor::of(integers)).cast(dtype);
}

/// Gives a size to each free axis that can have only one, and a name to the others.
void settle_free_axes(std::vector<Port>& ports, bool is_stream) {
  for (Port& port : ports) {
    const auto free_axes = std::ranges::count_if(port.shape, [](const Declaration::Axis& axis) { return !axis.size; });
    double others = 1;
    for (const Declaration::Axis& axis : port.shape) others *= static_cast<double>(axis.size.value_or(1));
    for (std::size_t i = 0; i < port.shape.size(); ++i) {
      Declaration::Axis& axis = port.shape[i];
      if (axis.size) continue;
      if (port.constant && port.constant->size() > 1 && free_axes == 1 && others > 0) {
        axis.size = static_cast<std::int64_t>(static_cast<double>(port.constant->size()) / others);
      } else if (is_stream) {
        // A call is one step of one row. But a last axis of numbers is most likely the step's own width.
        if (i > 0 && i + 1 == port.shape.size() && is_floating(port.dtype)) {
          fail<InputError>("a stream needs the size of each step, but the input ", in_quotes(port.name), " is [",
                           axes_text(port.shape), "]; give its sizes with --shape ", port.name, "=...");
        }
        axis.size = 1;
      } else if (axis.name.empty()) {
        axis.name = message(port.name, ".axis", i);
      }
    }
  }
}

Expr constant_input(Graph& graph, const Port& port, const Shape& shape) {
  const Tensor& values = *port.constant;
  if (values.size() == 1) return broadcast_to(graph.constant(values.reshaped({})), shape);
  if (element_count(shape) != values.size())
    fail<InputError>("--constant: ", in_quotes(port.name), " has the shape ", shape, ", but got ", values.size(),
                     " numbers");
  return reshape(graph.constant(values), shape);
}

/// The length of the longest text that both names hold, in any letter case.
std::size_t likeness(std::string_view a, std::string_view b) {
  constexpr std::size_t compared = 64;
  a = a.substr(0, compared);
  b = b.substr(0, compared);
  const auto same_letter = [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); };
  std::size_t longest = 0;
  for (std::size_t i = 0; i + longest < a.size(); ++i) {
    while (i + longest < a.size() && !std::ranges::search(b, a.substr(i, longest + 1), same_letter).empty()) ++longest;
  }
  return longest;
}

}  // namespace

std::vector<Port> ports_of(const FileGraph& graph, const OnnxImportOptions& options) {
  if (graph.outputs.empty()) fail<InputError>("it has no output");
  if (std::max(graph.inputs.size(), graph.outputs.size()) > max_ports)
    fail<InputError>("it has more than the limit of ", max_ports, " inputs or outputs");
  std::vector<Port> ports;
  for (const Declaration& input : graph.inputs) {
    if (!input.unsupported.empty())
      fail<InputError>("its input ", in_quotes(input.name), " has ", input.unsupported, ", which Gyre lacks");
    ports.push_back({input.name, input.dtype, input.shape.value_or(std::vector<Declaration::Axis>())});
  }
  std::set<std::size_t> shaped;
  std::multimap<std::string, Declaration::Axis> renamed;
  for (const std::string& text : options.shapes) {
    const Flag flag{"--shape", text};
    const std::size_t input = flag.input(graph, "INPUT=1,576");
    if (!shaped.insert(input).second) flag.reject("that input has a shape already");
    ports[input].shape = given_shape(flag, graph.inputs[input], renamed);
  }
  for (const std::string& text : options.constants) {
    const Flag flag{"--constant", text};
    Port& port = ports[flag.input(graph, "INPUT=16000")];
    if (port.constant) flag.reject("that input has a value already");
    port.constant = given_constant(flag, port.dtype);
  }
  for (const std::string& text : options.states) {
    const Flag flag{"--state", text};
    Port& port = ports[flag.input(graph, "INPUT=OUTPUT")];
    if (port.constant || port.next) flag.reject("that input is a constant or a state already");
    port.next = flag.position_of(flag.value(), graph.outputs, "output");
  }
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (shaped.contains(i)) continue;
    if (!graph.inputs[i].shape && !ports[i].constant)
      fail<InputError>("it gives no shape for the input ", in_quotes(ports[i].name), "; give one with --shape");
    for (Declaration::Axis& axis : ports[i].shape) {
      if (!axis.size && renamed.contains(axis.name)) axis = renamed.lower_bound(axis.name)->second;
    }
  }
  settle_free_axes(ports, !options.states.empty());
  return ports;
}

BuiltGraph build_graph(Translator& translator, const std::vector<Port>& ports, std::map<std::string, Dim> sizes) {
  std::set<std::string> decided;
  for (const Port& port : ports) {
    for (const Declaration::Axis& axis : port.shape) {
      if (!axis.size && !port.constant) decided.insert(axis.name);
    }
  }
  BuiltGraph built;
  for (const Port& port : ports) {
    Shape shape;
    for (const Declaration::Axis& axis : port.shape) {
      if (!axis.size && !decided.contains(axis.name))
        fail<InputError>("--constant: no other input decides the shape of ", in_quotes(port.name),
                         "; give it with --shape");
      if (!axis.size) sizes.try_emplace(axis.name, translator.graph.size(axis.name));
      shape.push_back(axis.size ? Dim(*axis.size) : sizes.at(axis.name));
    }
    built.inputs.push_back(port.constant ? constant_input(translator.graph, port, shape)
                                         : translator.graph.input(port.name, port.dtype, {shape.begin(), shape.end()}));
    require_modest_size(built.inputs.back());
    if (port.constant) built.inputs.back() = translator.known.folded(built.inputs.back());
  }
  translator.named_sizes = std::move(sizes);
  translator.recurrences.clear();
  const FileGraph& graph = translator.file.graph;
  const std::vector<Value> outputs = translator.run(graph, {built.inputs.begin(), built.inputs.end()}, {});
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].list)
      fail<InputError>("its output ", in_quotes(graph.outputs[i].name), " is a sequence, and no tensor");
    built.outputs.push_back(translator.tensor_of(outputs[i]));
  }
  built.recurrences = translator.recurrences;
  return built;
}

std::string likely_states(const FileGraph& graph, const std::vector<Shape>& output_shapes) {
  std::vector<Declaration> outputs = graph.outputs;
  for (std::size_t i = 0; i < output_shapes.size(); ++i) {
    outputs[i].shape.emplace();
    for (const Dim& size : output_shapes[i])
      outputs[i].shape->push_back({size.is_constant() ? std::optional(size.value()) : std::nullopt});
  }
  struct Pair {
    std::size_t score = 0;
    std::size_t input = 0;
    std::size_t output = 0;
  };
  std::vector<Pair> pairs;
  const auto may_be_equal = [](const Declaration::Axis& a, const Declaration::Axis& b) {
    return !a.size || !b.size || a.size == b.size;
  };
  for (std::size_t i = 0; i < graph.inputs.size(); ++i) {
    for (std::size_t o = 0; o < outputs.size(); ++o) {
      const Declaration& input = graph.inputs[i];
      if (!input.shape || !outputs[o].shape || input.dtype != outputs[o].dtype ||
          !std::ranges::equal(*input.shape, *outputs[o].shape, may_be_equal)) {
        continue;
      }
      // Such as a mask over the steps, beside the weights of an attention.
      const auto is_wide = [](const Declaration::Axis& axis) { return axis.size > 1; };
      const auto is_free = [](const Declaration::Axis& axis) { return !axis.size; };
      if (std::ranges::none_of(*input.shape, is_wide) && !input.shape->empty() && is_free(input.shape->back()))
        continue;
      // By custom the first input and output are the signal, unless one's name holds the other's.
      const std::size_t score = likeness(input.name, outputs[o].name);
      if ((i > 0 && o > 0) || score == input.name.size()) pairs.push_back({score, i, o});
    }
  }
  std::ranges::stable_sort(pairs, std::greater(), &Pair::score);
  std::map<std::size_t, std::size_t> chosen;
  std::set<std::size_t> taken;
  for (const Pair& pair : pairs) {
    if (chosen.size() + 1 >= std::min(graph.inputs.size(), outputs.size())) break;
    if (!chosen.contains(pair.input) && taken.insert(pair.output).second) chosen[pair.input] = pair.output;
  }
  std::string flags;
  for (const auto& [input, output] : chosen)
    flags += message(flags.empty() ? "" : " ", "--state ", graph.inputs[input].name, '=', outputs[output].name);
  for (const Declaration& input : graph.inputs) {
    // Such as a sample rate.
    if (!flags.empty() && is_integer(input.dtype) && input.shape && input.shape->empty() &&
        !chosen.contains(static_cast<std::size_t>(&input - graph.inputs.data()))) {
      flags += message(", and --constant ", input.name, "=... unless that changes from step to step");
    }
  }
  return flags;
}

}  // namespace gyre::onnx_import
