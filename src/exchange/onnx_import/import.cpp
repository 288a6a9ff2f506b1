#include "exchange/onnx_import/import.hpp"

#include <algorithm>
#include <filesystem>

#include "core/graph/graph_state.hpp"
#include "core/graph/op.hpp"
#include "core/messages/suggest.hpp"
#include "exchange/onnx_import/operators/operators.hpp"
#include "exchange/onnx_import/signature_forms.hpp"
#include "io/files.hpp"
#include "model/file/consistency.hpp"
#include "model/file/named_call.hpp"

namespace gyre {
namespace onnx_import {
namespace {

constexpr std::size_t max_listed_problems = 1000;

[[noreturn]] void report_problems(const Translator& translator, const std::vector<Port>& ports) {
  std::set<std::string> listed;
  std::string lines;
  for (const Translator::Problem& problem : translator.problems) {
    if (listed.insert(problem.text).second && listed.size() <= max_listed_problems) lines += "\n  " + problem.text;
  }
  if (listed.size() > max_listed_problems) lines += message("\n  and ", listed.size() - max_listed_problems, " more");
  if (std::ranges::any_of(translator.problems, &Translator::Problem::unsupported))
    lines += "\nthe manual's page \"Importing ONNX\" lists the ops that Gyre takes";
  std::string shapes;
  for (const Port& port : ports) {
    std::string sizes;
    for (const Declaration::Axis& axis : port.shape)
      sizes += (sizes.empty() ? "" : ", ") + (axis.size ? message(*axis.size) : axis.name);
    shapes += message(shapes.empty() ? "" : ", ", in_quotes(port.name), " [", sizes, ']');
  }
  const std::string states = likely_states(translator.file.graph, {});
  const bool is_stream = std::ranges::any_of(ports, [](const Port& port) { return port.next.has_value(); });
  fail<InputError>(listed.size() == 1 ? "a node" : message(listed.size(), " nodes"), " cannot be imported:", lines,
                   "\nits inputs are ", shapes, is_stream || states.empty() ? "" : "; some look like state: " + states);
}

/// In the order of their making.
std::vector<Variable> weights_read_by(const std::vector<Expr>& results, const Graph& graph) {
  std::vector<Variable> weights;
  std::set<std::string> names;
  for (const Node* node : nodes_needed(results, root_scope(graph))) {
    if (node->op != &op::variable || VariableState::of(node->attributes.variable).carried) continue;
    if (names.insert(node->attributes.variable.name()).second) weights.push_back(node->attributes.variable);
  }
  return weights;
}

std::string signature_note(const SavedModel& model) {
  std::string text;
  for (const Placeholder& input : model.inputs)
    text += message(text.empty() ? "it takes " : ", ", in_quotes(input.name), ' ', input.value.shape());
  for (const SavedModel::Output& output : model.outputs) {
    Shape shape = output.value.shape();
    // A size that the graph computes has no name of its own.
    if (output.per_step && to_string(shape[0]).find('%') != std::string::npos)
      shape[0] = model.graph->size("output_steps");
    text += message(&output == model.outputs.data() ? ", and gives " : ", ", in_quotes(output.name), ' ', shape);
  }
  if (std::ranges::none_of(model.signature.inputs, &Field::per_step)) return text;
  return text + "; " + (model.causal ? "it can stream" : why_not_causal(model));
}

void add_signature(Translator& translator, const std::vector<Port>& ports, const BuiltGraph& call, OnnxImport& result) {
  SavedModel& model = result.model;
  const FileGraph& file = translator.file.graph;
  if (std::ranges::any_of(ports, [](const Port& port) { return port.next.has_value(); })) {
    add_stream_form(file, ports, call, model);
    result.notes.push_back(signature_note(model));
    return;
  }
  try {
    SavedModel formed = model;
    add_sequence_form(translator, ports, call, formed);
    check_consistency(formed);
    model = std::move(formed);
    result.notes.push_back(signature_note(model));
  } catch (const Error& error) {
    result.notes.push_back(message("it runs only by its ONNX names, with run, since ", error.what()));
  }
  std::vector<Shape> shapes;
  for (const Expr& output : call.outputs) shapes.push_back(output.shape());
  if (const std::string states = likely_states(file, shapes); !states.empty())
    result.notes.push_back("some inputs look like state; to make a stream of it, add " + states);
}

OnnxImport import_file(const File& file, const OnnxImportOptions& options) {
  const std::vector<Port> ports = ports_of(file.graph, options);
  const Json flags{
      {"format", "onnx"}, {"shape", options.shapes}, {"constant", options.constants}, {"state", options.states}};
  OnnxImport result{{.graph = std::make_shared<Graph>(), .config = Json{{"import", flags}}}};
  SavedModel& model = result.model;
  Translator translator(file, *model.graph);
  BuiltGraph call;
  try {
    call = build_graph(translator, ports, {});
  } catch (const GraphFailed&) {
    report_problems(translator, ports);
  }
  if (!translator.problems.empty()) report_problems(translator, ports);
  if (file.has_half_precision) translator.warnings.insert(half_precision_warning);
  result.warnings.assign(translator.warnings.begin(), translator.warnings.end());
  add_signature(translator, ports, call, result);

  NamedCall named;
  for (std::size_t i = 0; i < ports.size(); ++i) {
    if (!ports[i].constant) named.inputs.push_back({ports[i].name, call.inputs[i], ports[i].next.has_value()});
  }
  for (std::size_t i = 0; i < call.outputs.size(); ++i)
    named.outputs.push_back({file.graph.outputs[i].name, call.outputs[i]});
  model.named_call = named_call_to_json(named);
  std::vector<Expr> results = call.outputs;
  for (const SavedModel::Output& output : model.outputs) results.push_back(output.value);
  for (const Update& state : model.state) results.push_back(state.value);
  model.weights = weights_read_by(results, *model.graph);
  // What is past a model file's limits must fail now, and not at the first run.
  Graph trial;
  named_call_from_json(model, trial);
  return result;
}

}  // namespace
}  // namespace onnx_import

OnnxImport import_onnx(std::string_view bytes, const std::string& source, const std::string& folder,
                       const OnnxImportOptions& options) {
  try {
    return onnx_import::import_file(onnx_import::parse_file(bytes, folder), options);
  } catch (const Error& error) {
    fail<InputError>(source, ": ", error.what());
  }
}

OnnxImport import_onnx(const std::string& path, const OnnxImportOptions& options) {
  const std::string folder = path == "-" ? "" : std::filesystem::absolute(path).parent_path().string();
  return import_onnx(read_file(path, onnx_import::max_file_bytes), path, folder, options);
}

std::vector<std::string> importable_onnx_ops() { return onnx_import::operator_names(); }

}  // namespace gyre
