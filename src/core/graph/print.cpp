#include "gyre/core/print.hpp"

#include <algorithm>
#include <sstream>

#include "core/graph/op.hpp"
#include "core/loops/loop.hpp"
#include "core/messages/message.hpp"
#include "core/messages/visible_text.hpp"

namespace gyre {
namespace {

constexpr std::int64_t most_elements_shown = 8;

std::string on_one_line(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' '; }, ' ');
  return text;
}

/// In quotes, on one line, with nothing left that could end the quotes.
std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return on_one_line(result) + '"';
}

std::string name_of(const Expr& x) {
  return x.node()->types.size() == 1 ? message('%', x.node()->id) : message('%', x.node()->id, '.', x.output());
}

std::string declared(const Expr& x) { return message(name_of(x), ": ", on_one_line(to_string(type_of(x)))); }

std::string per_row(bool is_per_row) { return is_per_row ? " per row" : ""; }

std::string settings(const Loop& loop) {
  std::string text = message(' ', in_quotes(loop.name));
  if (loop.steps) text += message(loop.stops() ? " max_steps=" : " steps=", *loop.steps);
  if (loop.reverse) text += " reverse";
  if (loop.recompute) text += " recompute";
  if (loop.branch) text += " branch";
  return text;
}

std::string elements(const Tensor& tensor) {
  if (tensor.size() > most_elements_shown) return " ...";
  std::string text;
  if (is_floating(tensor.dtype())) {
    for (const double value : tensor.to_vector<double>()) text += message(' ', value);
  } else {
    for (const std::int64_t value : tensor.to_vector<std::int64_t>()) text += message(' ', value);
  }
  return text;
}

/// The op and its attributes.
std::string describe(const Node& node) {
  const Attributes& attributes = node.attributes;
  std::string text(node.op->name);
  if (attributes.loop) return text + settings(*attributes.loop);
  if (node.op == &op::constant) return text + elements(attributes.tensor);
  if (attributes.variable.defined()) text += ' ' + in_quotes(attributes.variable.name());
  if (!attributes.text.empty()) text += ' ' + in_quotes(attributes.text);
  if (!attributes.ints.empty()) text += message(' ', attributes.ints);
  if (attributes.dims != node.types[0].shape && !attributes.dims.empty()) text += message(" sizes=", attributes.dims);
  return text;
}

/// A value that enters or leaves a body.
struct Port {
  std::string role;
  Expr value;
  /// Where a parameter's value comes from, or the parameter that a result becomes.
  Expr other;
};

struct Body {
  std::vector<Port> parameters;
  std::vector<Node*> nodes;
  std::vector<Port> results;
};

Body body_of(const Loop& loop) {
  Body body{{{"index", loop.scope->index}}, loop.nodes};
  if (loop.active.defined()) body.parameters.push_back({"active", loop.active});
  for (const Loop::Carry& carry : loop.carries) {
    body.parameters.push_back({"carry" + per_row(carry.per_row), carry.parameter, carry.initial});
    body.results.push_back({"next", carry.next, carry.parameter});
  }
  for (const Loop::Sequence& sequence : loop.sequences) {
    body.parameters.push_back({"element" + per_row(sequence.per_row), sequence.parameter, sequence.source});
  }
  for (const Loop::Output& output : loop.outputs)
    body.results.push_back({"output" + per_row(output.per_row), output.value});
  if (loop.stops()) body.results.push_back({"proceed", loop.proceed});
  return body;
}

/// The operands that a body's parameters and nodes do not already show.
std::vector<Port> controls(const Loop& loop) {
  std::vector<Port> ports;
  if (loop.lengths.defined()) ports.push_back({"lengths", loop.lengths});
  if (loop.stops()) ports.push_back({"enter", loop.enter});
  return ports;
}

std::vector<Node*> nodes_of(const std::vector<Expr>& results, std::string_view printer) {
  if (results.empty()) return {};
  for (const Expr& result : results) {
    if (!result.defined()) fail(printer, ": a value is undefined");
    if (&result.graph() != &results[0].graph()) fail(printer, ": the values belong to different graphs");
    if (result.node()->scope->parent != nullptr)
      fail(printer, ": ", result, " is inside a loop's body; print one of the loop's results");
  }
  return nodes_needed(results, results[0].node()->scope);
}

void write_text(std::ostream& out, const std::vector<Node*>& nodes, const std::string& indent) {
  for (const Node* node : nodes) {
    out << indent;
    for (const Expr& output : node->outputs()) out << (output.output() == 0 ? "" : ", ") << declared(output);
    out << " = " << on_one_line(describe(*node));
    if (node->op == &op::loop) {
      for (const Port& port : controls(loop_of(*node))) out << ' ' << port.role << '=' << name_of(port.value);
    } else {
      for (const Expr& operand : node->operands) out << ' ' << name_of(operand);
    }
    if (!node->layer.empty()) out << "  in " << in_quotes(node->layer);
    out << '\n';
    if (node->op != &op::loop) continue;

    const Body body = body_of(loop_of(*node));
    const std::string inner = indent + "  ";
    for (const Port& port : body.parameters) {
      out << inner << declared(port.value) << " = " << port.role;
      out << (port.other.defined() ? " from " + name_of(port.other) : "") << '\n';
    }
    write_text(out, body.nodes, inner);
    for (const Port& port : body.results) {
      out << inner << port.role << (port.other.defined() ? message(' ', name_of(port.other), " =") : "");
      out << ' ' << name_of(port.value) << '\n';
    }
  }
}

class GraphvizWriter {
 public:
  std::string write(const std::vector<Expr>& results) {
    out_ << "digraph gyre {\nnode [shape=box];\n";
    write_nodes(nodes_of(results, "to_graphviz"));
    for (std::size_t i = 0; i < results.size(); ++i) {
      out_ << "result" << i << " [shape=ellipse, label=\"result " << i << "\"];\n";
      edge(results[i], message("result", i));
    }
    // An edge inside a cluster would draw both its ends there.
    out_ << edges_.str() << "}\n";
    return out_.str();
  }

 private:
  static std::string id(const Node& node) { return message('n', node.id); }

  static std::string label(std::string_view text) {
    // dot refuses a string of more than 16,384 bytes.
    constexpr std::size_t longest = 1000;
    std::string escaped;
    for (const char c : visible(text.substr(0, longest)))
      escaped += c == '&' ? std::string("&amp;") : std::string(1, c);
    return "label=" + in_quotes(text.size() > longest ? escaped + "..." : escaped);
  }

  void edge(const Expr& from, const std::string& to, const std::string& role = {}, bool back = false) {
    const std::string text =
        from.node()->types.size() > 1 ? message(name_of(from), role.empty() ? "" : " ", role) : role;
    edges_ << id(*from.node()) << " -> " << to << " [" << label(text)
           << (back ? ", style=dashed, constraint=false" : "") << "];\n";
  }

  void write_nodes(const std::vector<Node*>& nodes) {
    for (const Node* node : nodes) {
      if (node->op == &op::loop) {
        write_loop(*node);
      } else {
        out_ << id(*node) << " [" << label(message(declared(node->output()), " = ", describe(*node))) << "];\n";
        for (const Expr& operand : node->operands) edge(operand, id(*node));
      }
      for (const Expr& size : node->sizes) edge(size, id(*node), "size");
    }
  }

  void write_loop(const Node& node) {
    const Body body = body_of(loop_of(node));
    out_ << "subgraph cluster_" << node.id << " {\n" << label(describe(node)) << ";\n";
    out_ << id(node) << " [shape=ellipse, " << label(message('%', node.id)) << "];\n";
    for (const Port& port : controls(loop_of(node))) edge(port.value, id(node), port.role);
    for (const Port& port : body.parameters) {
      out_ << id(*port.value.node()) << " [shape=ellipse, " << label(message(declared(port.value), " = ", port.role))
           << "];\n";
      if (port.other.defined()) edge(port.other, id(*port.value.node()));
    }
    write_nodes(body.nodes);
    for (const Port& port : body.results) {
      edge(port.value, id(node), port.role);
      if (port.other.defined()) edge(port.value, id(*port.other.node()), {}, true);
    }
    out_ << "}\n";
  }

  std::ostringstream out_;
  std::ostringstream edges_;
};

}  // namespace

std::string to_text(const std::vector<Expr>& results) {
  std::ostringstream out;
  write_text(out, nodes_of(results, "to_text"), {});
  out << "return";
  for (const Expr& result : results) out << ' ' << name_of(result);
  out << '\n';
  return out.str();
}

std::string to_graphviz(const std::vector<Expr>& results) { return GraphvizWriter().write(results); }

}  // namespace gyre
