#include "layers/recurrent/equation_cell.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <set>
#include <span>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/option_warnings.hpp"
#include "gyre/layers/dropout.hpp"
#include "gyre/layers/initializers.hpp"
#include "layers/recurrent/equation_functions.hpp"

namespace gyre {
namespace {

using State = RecurrentLayer::State;

constexpr const char* input_name = "x";
constexpr std::size_t max_states = 64;
constexpr std::size_t max_terms = 10000;
constexpr std::size_t many = std::numeric_limits<std::size_t>::max();

/// A function that the cell applies itself, as it needs a parameter, a constant or the batch.
struct Form {
  const char* name;
  /// Whether the first argument is a name in quotes.
  bool named;
  std::size_t fewest;
  std::size_t most;
  const char* example;
};

constexpr auto forms = std::to_array<Form>({
    {"dense", true, 2, many, "dense('name', a, b)"},
    {"linear", true, 2, many, "linear('name', a, b)"},
    {"layer_norm", true, 2, 2, "layer_norm('name', a)"},
    {"batch_norm", true, 2, 2, "batch_norm('name', a)"},
    {"vector", true, 1, 2, "vector('name'), or vector('name', 1) to start from ones"},
    {"dropout", false, 2, 2, "dropout(a, 0.1)"},
    {"concat", false, 2, many, "concat(a, b)"},
});

const Form* find_form(const std::string& name) {
  const auto* found = std::ranges::find_if(forms, [&](const Form& form) { return name == form.name; });
  return found == forms.end() ? nullptr : found;
}

const EquationFunction& find_function(const Term& call) {
  std::vector<std::string> names;
  for (const EquationFunction& function : equation_functions()) {
    if (function.name == call.word) return function;
    if (is_identifier(function.name)) names.push_back(function.name);
  }
  for (const Form& form : forms) names.emplace_back(form.name);
  throw EquationError(call.column,
                      message("unknown function ", in_quotes(call.word), "; ", suggestion(call.word, names)));
}

/// The value of an argument that must be written as a number.
double literal(const Equation& equation, std::size_t index) {
  const Term& term = equation.terms[index];
  const bool negated = term.kind == Term::Kind::call && term.word == "negate" && term.arguments.size() == 1;
  const Term& number = negated ? equation.terms[term.arguments[0]] : term;
  if (number.kind != Term::Kind::number) throw EquationError(term.column, "expected a plain number here");
  return negated ? -number.number : number.number;
}

/// Numbers and vectors have no batch axis until they need one.
NeuralVariable with_rows(const NeuralVariable& value, const NeuralVariable& x) {
  return value.rank() == 2 ? value : broadcast_to(value, {x.train().shape(0), value.dim()});
}

}  // namespace

EquationCell::EquationCell(const Options& options)
    : RecurrentLayer(options),
      state_names_(options.get("state", std::vector<std::string>{"h"}, "The states' names. The first is the output.")),
      lines_(
          options.required<std::vector<std::string>>("step", "Equations that run in order. x is the step's input.")) {
  declare_states();
  std::size_t terms = 0;
  for (std::size_t line = 0; line < lines_.size(); ++line) {
    try {
      const Equation& equation = equations_.emplace_back(parse_equation(lines_[line]));
      terms += equation.terms.size();
      if (terms > max_terms) options.fail("step", message("a cell may have at most ", max_terms, " terms"));
      if (!equation.terms.empty() && equation.terms.back().kind == Term::Kind::text) {
        throw EquationError(equation.terms.back().column, "expected a value, not a name in quotes");
      }
      for (const Term& term : equation.terms) {
        if (term.kind == Term::Kind::call) check_call(equation, term);
      }
      warn_of_numbers(line);
    } catch (const EquationError& error) {
      refuse(line, error.column(), error.what());
    }
  }
  if (!lines_.empty()) check_names();
}

void EquationCell::declare_states() {
  if (state_names_.empty() || state_names_.size() > max_states) {
    options().fail("state", message("a cell has from 1 to ", max_states, " states"));
  }
  for (const std::string& name : state_names_) {
    if (!is_identifier(name) || name == input_name || std::ranges::count(state_names_, name) > 1) {
      options().fail(
          "state", message(in_quotes(name), " must be a name of letters, digits and _, other than x, and listed once"));
    }
  }
  set_output_state(state_names_[0], size());
  for (std::size_t i = 1; i < state_names_.size(); ++i) add_state(state_names_[i]);
}

void EquationCell::check_call(const Equation& equation, const Term& call) {
  const Form* form = find_form(call.word);
  const std::size_t count = call.arguments.size();
  if (form == nullptr && find_function(call).arguments != count) {
    const std::size_t expected = find_function(call).arguments;
    throw EquationError(call.column, message(call.word, " takes ", expected, expected == 1 ? " argument" : " arguments",
                                             ", not ", count));
  }
  const bool named = form != nullptr && form->named;
  if (form != nullptr && (count < form->fewest || count > form->most ||
                          (named && equation.terms[call.arguments[0]].kind != Term::Kind::text))) {
    throw EquationError(call.column, message("write it as ", form->example));
  }
  for (std::size_t i = named ? 1 : 0; i < count; ++i) {
    const Term& argument = equation.terms[call.arguments[i]];
    if (argument.kind == Term::Kind::text)
      throw EquationError(argument.column, "expected a value, not a name in quotes");
  }
  if (named) add_part(equation.terms[call.arguments[0]], call.word);
  if (call.word == "vector" && count == 2) literal(equation, call.arguments[1]);
  if (call.word != "dropout") return;
  if (const double rate = literal(equation, call.arguments[1]); rate < 0 || rate >= 1) {
    throw EquationError(equation.terms[call.arguments[1]].column, "the rate must be at least 0 and below 1");
  }
}

void EquationCell::warn_of_numbers(std::size_t line) const {
  const Equation& equation = equations_[line];
  const auto warn = [&](std::size_t index, const std::string& problem) {
    add_warning(options(), message("step[", line, "]"), point_at(line, equation.terms[index].column, problem));
  };
  // Whether each term is made of numbers alone, as -1 and 2 * 64 are.
  std::vector<bool> constant;
  for (const Term& term : equation.terms) {
    const bool is_call = term.kind == Term::Kind::call;
    const auto is_constant = [&](std::size_t index) -> bool { return constant[index]; };
    constant.push_back(term.kind == Term::Kind::number ||
                       (is_call && std::ranges::all_of(term.arguments, is_constant)));
    if (!is_call || find_form(term.word) == nullptr) continue;
    if (term.word == "vector") {
      constexpr double least_likely_size = 8;
      const double start = term.arguments.size() == 2 ? literal(equation, term.arguments[1]) : 0;
      if (start >= least_likely_size && start == std::floor(start))
        warn(term.arguments[1], "this is the value that the vector starts at; its width is the cell's \"size\"");
      continue;
    }
    for (const std::size_t index :
         std::span(term.arguments).first(term.word == "dropout" ? 1 : term.arguments.size())) {
      if (!constant[index]) continue;
      warn(index, message(term.word, " takes this number as a constant column of its input, not as a size, an axis or ",
                          "a setting. Remove it, or if it is meant, give it a name on an earlier line"));
    }
  }
}

void EquationCell::add_part(const Term& name, const std::string& function) {
  if (!is_identifier(name.word) || name.word.starts_with("initial_")) {
    throw EquationError(name.column, "a name has letters, digits and _, and starts with neither a digit nor initial_");
  }
  const auto [found, is_new] = parts_.emplace(name.word, Part{function});
  Part& part = found->second;
  if (part.function != function) {
    throw EquationError(name.column,
                        message(in_quotes(name.word), " already names a ", part.function, "; choose another name"));
  }
  if (!is_new || function == "vector") return;
  if (function == "layer_norm") {
    part.layer = &add<LayerNorm>(name.word);
  } else if (function == "batch_norm") {
    part.layer = &add<BatchNorm>(name.word);
  } else {
    part.layer = &add<Dense>(name.word, Options{{"size", size()}, {"bias", function == "dense"}});
  }
}

void EquationCell::check_names() {
  std::set<std::string> known(state_names_.begin(), state_names_.end());
  known.insert(input_name);
  // The line of each value that nothing has read yet.
  std::map<std::string, std::size_t> unread;
  std::set<std::size_t> wasted;
  for (std::size_t line = 0; line < equations_.size(); ++line) {
    const Equation& equation = equations_[line];
    for (const Term& term : equation.terms) {
      if (term.kind != Term::Kind::name) continue;
      if (!known.contains(term.word)) {
        refuse(line, term.column,
               message(in_quotes(term.word), " is not x, a state or set by an earlier line; ",
                       suggestion(term.word, std::vector<std::string>(known.begin(), known.end()))));
      }
      unread.erase(term.word);
    }
    if (equation.terms.empty()) continue;
    if (unread.contains(equation.target)) wasted.insert(unread.at(equation.target));
    unread[equation.target] = line;
    known.insert(equation.target);
  }
  for (const std::string& name : state_names_) {
    if (std::ranges::find(equations_, name, &Equation::target) == equations_.end()) {
      options().fail("step", message("no line sets the state ", in_quotes(name)));
    }
    unread.erase(name);
  }
  for (const auto& [name, line] : unread) wasted.insert(line);
  if (wasted.empty()) return;
  const Equation& first = equations_[*wasted.begin()];
  refuse(*wasted.begin(), first.target_column,
         message("nothing uses this value of ", in_quotes(first.target),
                 "; to keep it for the next step, list it in \"state\""));
}

std::string EquationCell::point_at(std::size_t line, std::size_t column, const std::string& problem) const {
  constexpr std::size_t context = 60;
  const std::size_t start = column > context ? column - context : 0;
  std::string shown = lines_[line].substr(start, 2 * context);
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, ' ');
  return message("line ", line + 1, ", column ", column, ": ", problem, "\n  ", shown, "\n  ",
                 std::string(column - 1 - start, ' '), '^');
}

void EquationCell::refuse(std::size_t line, std::size_t column, const std::string& problem) const {
  options().fail(message("step[", line, "]"), point_at(line, column, problem));
}

NeuralVariable EquationCell::call(const Equation& equation, const Term& term, const State& values,
                                  const NeuralVariable& x) {
  const Form* form = find_form(term.word);
  State arguments;
  for (const std::size_t index : term.arguments) {
    if (values[index].defined()) arguments.push_back(form != nullptr ? with_rows(values[index], x) : values[index]);
  }
  if (form == nullptr) return find_function(term).apply(arguments);
  if (term.word == "concat") return concat(arguments);
  if (term.word == "dropout") return dropout(arguments[0], literal(equation, term.arguments[1]));

  const std::string& name = equation.terms[term.arguments[0]].word;
  if (Layer* layer = parts_.at(name).layer) return (*layer)(arguments.size() == 1 ? arguments[0] : concat(arguments));
  if (arguments.empty()) return NeuralVariable(parameter(name, {size()}, init::fan_in(size())));
  return NeuralVariable(parameter(name, {size()}, init::constant(literal(equation, term.arguments[1]))));
}

State EquationCell::step(const NeuralVariable& x, const State& state) {
  std::map<std::string, NeuralVariable> named{{input_name, x}};
  for (std::size_t i = 0; i < state.size(); ++i) named[state_names_[i]] = state[i];
  std::map<std::string, std::size_t> set_by;

  for (std::size_t line = 0; line < equations_.size(); ++line) {
    const Equation& equation = equations_[line];
    State values;
    for (const Term& term : equation.terms) {
      NeuralVariable value;
      try {
        if (term.kind == Term::Kind::number) value = NeuralVariable(x.graph().full(x.dtype(), {}, term.number));
        if (term.kind == Term::Kind::name) value = named.at(term.word);
        if (term.kind == Term::Kind::call) value = call(equation, term, values, x);
      } catch (const Error& error) {
        refuse(line, term.column, error.what());
      }
      values.push_back(value);
    }
    if (values.empty()) continue;
    named[equation.target] = values.back();
    set_by[equation.target] = line;
  }

  State next;
  for (const std::string& name : state_names_) {
    const NeuralVariable& value = named.at(name);
    if (value.rank() > 0 && value.dim() != size()) {
      refuse(set_by.at(name), equations_[set_by.at(name)].target_column,
             message("a state has the cell's size, ", size(), ", but this value has width ", value.dim(),
                     "; pass it through dense"));
    }
    next.push_back(value.rank() == 2 ? value : broadcast_to(value, {x.train().shape(0), size()}));
  }
  return next;
}

}  // namespace gyre
