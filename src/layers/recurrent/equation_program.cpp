#include "layers/recurrent/equation_program.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <span>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/option_warnings.hpp"
#include "layers/recurrent/equation_shapes.hpp"

namespace gyre {
namespace {

constexpr std::size_t max_states = 64;
constexpr std::size_t max_arguments = 64;
constexpr std::size_t max_terms = 10000;
constexpr std::int64_t max_heads = 1 << 16;

const EquationFunction& find_function(const Term& call) {
  std::vector<std::string> names;
  for (const EquationFunction& function : equation_functions()) {
    if (function.name == call.word) return function;
    if (is_identifier(function.name)) names.push_back(function.name);
  }
  throw EquationError(call.column,
                      message("unknown function ", in_quotes(call.word), "; ", suggestion(call.word, names)));
}

/// The value of an argument that must be written as a number.
double literal(const Equation& equation, std::size_t index, const char* remedy = "") {
  const Term& term = equation.terms[index];
  const bool negated = term.kind == Term::Kind::call && term.word == "negate" && term.arguments.size() == 1;
  const Term& number = negated ? equation.terms[term.arguments[0]] : term;
  if (number.kind != Term::Kind::number)
    throw EquationError(term.column, message("expected a plain number here", remedy));
  return negated ? -number.number : number.number;
}

bool is_start(const Term::Keyword& keyword) { return keyword.name.ends_with("init"); }

void require_value(const Term& term) {
  if (term.kind == Term::Kind::text) throw EquationError(term.column, "expected a value, not a name in quotes");
}

void check_keywords(const Equation& equation, const Term& call, const EquationFunction& function) {
  std::set<std::string> seen;
  for (const Term::Keyword& keyword : call.keywords) {
    if (std::ranges::count(function.keywords, keyword.name) == 0) {
      throw EquationError(
          keyword.column,
          message(call.word, " has no keyword ", in_quotes(keyword.name), "; ",
                  function.keywords.empty() ? "leave it out" : suggestion(keyword.name, function.keywords)));
    }
    if (!seen.insert(keyword.name).second) throw EquationError(keyword.column, "this keyword is given twice");
    const Term& value = equation.terms[keyword.value];
    require_value(value);
    if (keyword.name == "frozen" && (value.kind != Term::Kind::name || (value.word != "true" && value.word != "false")))
      throw EquationError(value.column, "expected true or false");
  }
  if (call.word == "vector" && call.arguments.size() == 2 && seen.contains("init"))
    throw EquationError(call.column, "this vector has both a number to start from and init=; leave one out");
}

void check_call(const Equation& equation, const Term& call) {
  const EquationFunction& function = find_function(call);
  const std::size_t first = function.named ? 1 : 0;
  const std::size_t count = call.arguments.size();
  if (count < first + function.fewest || count - first > function.most ||
      (function.named && equation.terms[call.arguments[0]].kind != Term::Kind::text)) {
    throw EquationError(call.column, function.example.empty()
                                         ? message(call.word, " takes ", function.fewest,
                                                   function.fewest == 1 ? " argument" : " arguments", ", not ", count)
                                         : message("write it as ", function.example));
  }
  for (const std::size_t index : std::span(call.arguments).subspan(first)) require_value(equation.terms[index]);
  check_keywords(equation, call, function);
  if (call.word == "vector" && count == 2)
    literal(equation, call.arguments[1], "; for a formula, write init= before it");
  if (call.word != "dropout") return;
  if (const double rate = literal(equation, call.arguments[1]); rate < 0 || rate >= 1) {
    throw EquationError(equation.terms[call.arguments[1]].column, "the rate must be at least 0 and below 1");
  }
}

class ProgramReader {
 public:
  explicit ProgramReader(CellProgram& program) : program_(program), options_(program.options) {
    sizes_["size"] = add({.number = static_cast<double>(program.size)});
    sizes_["heads"] = add({.number = static_cast<double>(program.heads)});
    sizes_["head_size"] = add({.number = static_cast<double>(program.size) / static_cast<double>(program.heads)});
    sizes_["input_size"] = add({.kind = Operation::Kind::input_size});
  }

  void read_states(const Json& states) {
    const std::vector<Json> items = states.is_array() || states.is_object() ? states.items() : std::vector{states};
    if (items.size() > max_states) options_.fail("state", message("a cell has from 1 to ", max_states, " states"));
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (!states.is_object() && !items[i].is_string())
        options_.fail("state", R"(give a list of names, or a shape for each name, as in {"S": [16, "size"]})");
      CellProgram::DeclaredState state{.name = states.is_object() ? states.keys()[i] : items[i].as_string()};
      read_shape(state, states.is_object() ? items[i] : Json("size"));
      program_.states.push_back(std::move(state));
    }
  }

  /// After all shapes, which so cannot see these names.
  void name_inputs_and_states() {
    if (program_.arguments.empty() || program_.arguments.size() > max_arguments)
      options_.fail("arguments", message("a cell has from 1 to ", max_arguments, " arguments"));
    for (std::size_t i = 0; i < program_.arguments.size(); ++i)
      declare("arguments", program_.arguments[i], {.kind = Operation::Kind::input, .index = i});
    for (std::size_t i = 0; i < program_.states.size(); ++i) {
      CellProgram::DeclaredState& state = program_.states[i];
      state.operation = declare("state", state.name, {.kind = Operation::Kind::state, .index = i});
    }
  }

  void read_lines(const std::vector<std::string>& lines) {
    // A fault of syntax in any line comes first, as it may be the cause of the others.
    const std::size_t first = program_.sources.size();
    std::vector<Equation> equations;
    for (std::size_t i = 0; i < lines.size(); ++i)
      equations.push_back(parse({message("step[", i, "]"), lines[i], i + 1}, parse_equation));
    for (std::size_t i = 0; i < lines.size(); ++i) {
      if (!equations[i].terms.empty()) add_line(equations[i], first + i);
    }
    find_results();
    check_all_is_used();
  }

 private:
  using Operation = CellProgram::Operation;
  using Use = CellProgram::Use;

  std::size_t add(Operation operation) {
    program_.operations.push_back(std::move(operation));
    return program_.operations.size() - 1;
  }

  std::size_t declare(const char* option, const std::string& name, Operation operation) {
    if (!is_identifier(name) || program_.named.contains(name)) {
      options_.fail(option, message(in_quotes(name), " must be a name of letters, digits and _, other than ",
                                    program_.arguments[0], ", and listed once"));
    }
    return (program_.named[name] = {add(std::move(operation))}).operation;
  }

  Equation parse(CellProgram::Source source, Equation (*rule)(std::string_view)) {
    program_.sources.push_back(std::move(source));
    const CellProgram::Source& added = program_.sources.back();
    try {
      Equation equation = rule(added.text);
      // A size that is one number or name is not counted, so that lines have all of the limit.
      if (added.line > 0 || equation.terms.size() > 1) terms_ += equation.terms.size();
      if (terms_ > max_terms) options_.fail("step", message("a cell may have at most ", max_terms, " terms"));
      if (!equation.terms.empty()) require_value(equation.terms.back());
      for (const Term& term : equation.terms) {
        if (term.kind == Term::Kind::call) check_call(equation, term);
      }
      return equation;
    } catch (const EquationError& error) {
      program_.refuse(program_.sources.size() - 1, error.column(), error.what());
    }
  }

  void read_shape(CellProgram::DeclaredState& state, const Json& shape) {
    const std::string path = "state." + state.name;
    std::vector<Json> sizes = shape.is_array() ? shape.items() : std::vector{shape};
    state.per_head = !sizes.empty() && sizes[0] == Json("heads");
    uses_heads_ = uses_heads_ || state.per_head;
    if (state.per_head && sizes.size() == 1) sizes.emplace_back(1);
    const std::size_t first = state.per_head ? 1 : 0;
    if (sizes.empty() || sizes.size() > first + 2)
      options_.fail(path,
                    R"(a state is a vector or a matrix, so give one or two sizes, after "heads" if it has heads)");
    for (std::size_t i = first; i < sizes.size(); ++i) {
      const std::string own = shape.is_array() ? message(path, '[', i, ']') : path;
      if (!sizes[i].is_string() && !sizes[i].is_number())
        options_.fail(own, R"(a size is a whole number, or a formula such as "2 * size")");
      const Equation size =
          parse({own, sizes[i].is_string() ? sizes[i].as_string() : sizes[i].dump()}, parse_expression);
      state.sizes.push_back(add_terms(size, program_.sources.size() - 1));
    }
  }

  std::size_t resolve(const Term& term, std::size_t source) {
    unread_.erase(term.word);
    read_.insert(term.word);
    // A cell's own name hides that of a size.
    if (const auto own = program_.named.find(term.word); own != program_.named.end()) return own->second.operation;
    if (const auto size = sizes_.find(term.word); size != sizes_.end()) {
      uses_heads_ = uses_heads_ || term.word.starts_with("head");
      return size->second;
    }
    std::vector<std::string> known;
    for (const auto& [name, value] : program_.named) known.push_back(name);
    for (const auto& [name, value] : sizes_) known.push_back(name);
    const std::string problem =
        program_.sources[source].line == 0
            ? " is no size; "
            : message(" is not ", program_.arguments.size() == 1 ? program_.arguments[0] : "an argument",
                      ", a state or set by an earlier line; ");
    program_.refuse(source, term.column, message(in_quotes(term.word), problem, suggestion(term.word, known)));
  }

  Use add_terms(const Equation& equation, std::size_t source) {
    const std::vector<Term>& terms = equation.terms;
    std::vector<bool> within_start(terms.size());
    std::vector<bool> is_flag(terms.size());
    for (const Term& term : terms) {
      for (const Term::Keyword& keyword : term.keywords) {
        is_flag[keyword.value] = keyword.name == "frozen";
        for (std::size_t i = keyword.first; is_start(keyword) && i <= keyword.value; ++i) within_start[i] = true;
      }
    }

    std::vector<Use> uses;
    // How many operations there were before each term.
    std::vector<std::size_t> before;
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const Term& term = terms[i];
      before.push_back(program_.operations.size());
      Operation operation{
          .source = source, .column = term.column, .number = term.number, .within_start = within_start[i]};
      std::size_t result = 0;
      if (term.kind == Term::Kind::call) fill_call(operation, equation, term, uses, before);
      if (term.kind == Term::Kind::call || term.kind == Term::Kind::number) result = add(std::move(operation));
      if (term.kind == Term::Kind::name && !is_flag[i]) result = resolve(term, source);
      uses.push_back({result, source, term.column});
    }
    warn_of_numbers(equation, uses);
    return uses.back();
  }

  void fill_call(Operation& call, const Equation& equation, const Term& term, const std::vector<Use>& uses,
                 const std::vector<std::size_t>& before) {
    const EquationFunction& function = find_function(term);
    if (function.origin == Origin::drawn && !call.within_start) {
      program_.refuse(
          call.source, call.column,
          message(term.word, " starts a parameter, as in matrix('name', 4, 4, init=", function.example, ")"));
    }
    if (!function.apply && (call.within_start || program_.sources[call.source].line == 0)) {
      program_.refuse(
          call.source, call.column,
          message(term.word, " cannot be part of ",
                  call.within_start ? "an initializer; give its value a name on an earlier line" : "a size"));
    }
    uses_heads_ = uses_heads_ || term.word == "split_heads";
    call.kind = Operation::Kind::call;
    call.function = &function;
    for (const std::size_t index : std::span(term.arguments).subspan(function.named ? 1 : 0))
      call.arguments.push_back(uses[index]);
    for (const Term::Keyword& keyword : term.keywords) {
      if (is_start(keyword)) {
        call.starts[keyword.name] = {before[keyword.first], before[keyword.value + 1], uses[keyword.value]};
      } else if (keyword.name == "frozen") {
        call.frozen = equation.terms[keyword.value].word == "true";
      } else {
        call.keywords[keyword.name] = uses[keyword.value];
      }
    }
    if (function.named) add_part(call, equation.terms[term.arguments[0]]);
  }

  void add_part(Operation& call, const Term& name) {
    const auto refuse = [&](const std::string& problem) { program_.refuse(call.source, name.column, problem); };
    if (!is_identifier(name.word) || name.word.starts_with("initial_"))
      refuse("a name has letters, digits and _, and starts with neither a digit nor initial_");
    call.name = name.word;
    const auto [found, is_new] = parts_.emplace(name.word, call.function->name);
    if (found->second != call.function->name)
      refuse(message(in_quotes(name.word), " already names a ", found->second, "; choose another name"));
    if (!is_new && (!call.starts.empty() || call.frozen))
      refuse(message(in_quotes(name.word), " is made where it is first used, so give init= and frozen= only there"));
  }

  /// A number among the inputs of `dense` and its kin works, but was most likely meant as a size.
  void warn_of_numbers(const Equation& equation, const std::vector<Use>& uses) const {
    const std::size_t source = uses[0].source;
    const auto warn = [&](std::size_t index, const std::string& problem) {
      add_warning(options_, program_.sources[source].path, program_.point_at(source, uses[index].column, problem));
    };
    // Whether each term is made of numbers and sizes alone, as -1 and 2 * size are.
    std::vector<bool> constant;
    for (const Term& term : equation.terms) {
      const EquationFunction* function = term.kind == Term::Kind::call ? &find_function(term) : nullptr;
      const auto is_constant = [&](std::size_t index) -> bool { return constant[index]; };
      constant.push_back(
          term.kind == Term::Kind::number ||
          (term.kind == Term::Kind::name && sizes_.contains(term.word) && !program_.named.contains(term.word)) ||
          (function != nullptr && function->shape == shape_rule::elementwise &&
           std::ranges::all_of(term.arguments, is_constant)));
      if (function == nullptr) continue;
      if (term.word == "vector") {
        constexpr double least_likely_size = 8;
        const double start = term.arguments.size() == 2 ? literal(equation, term.arguments[1]) : 0;
        if (start >= least_likely_size && start == std::floor(start))
          warn(term.arguments[1], "this is the value that the vector starts at; for its width, write size= before it");
      }
      if (term.word != "concat" && (function->origin != Origin::varying || term.word == "previous")) continue;
      for (const std::size_t index :
           std::span(term.arguments).first(term.word == "dropout" ? 1 : term.arguments.size())) {
        if (!constant[index]) continue;
        warn(index,
             message(term.word, " takes this number as a constant column of its input, not as a size, an axis or ",
                     "a setting. ", function->shape == shape_rule::dense ? "Write size= before it" : "Remove it",
                     ", or if it is meant, give it a name on an earlier line"));
      }
    }
  }

  void add_line(const Equation& equation, std::size_t source) {
    if (program_.output && equation.kind != Equation::Kind::penalty)
      program_.refuse(source, equation.target_column, "this comes after return; move it up");
    const Use value{add_terms(equation, source).operation, source, equation.target_column};
    if (equation.kind == Equation::Kind::output) program_.output = value;
    if (equation.kind == Equation::Kind::penalty) program_.penalties.push_back(value);
    if (equation.kind != Equation::Kind::assignment) return;
    if (unread_.contains(equation.target)) wasted_.emplace(unread_.at(equation.target), equation.target);
    unread_[equation.target] = source;
    columns_[source] = equation.target_column;
    program_.named[equation.target] = value;
  }

  void find_results() {
    for (CellProgram::DeclaredState& state : program_.states) {
      state.next = program_.named.at(state.name);
      if (state.next.column == 0) {
        options_.fail("step", message("no line sets the state ", in_quotes(state.name),
                                      options_.given("state") ? "" : R"(; set it, or list the cell's own in "state")"));
      }
      unread_.erase(state.name);
    }
    if (program_.states.empty()) {
      if (!program_.output) options_.fail("state", "a cell without states needs a last line such as return a");
      return;
    }
    const CellProgram::DeclaredState& first = program_.states[0];
    if (first.sizes.size() == 2 && !program_.output) {
      options_.fail("step",
                    message("the first state, ", in_quotes(first.name), ", is a matrix and cannot be the output; ",
                            "end with a line such as return q @ ", first.name));
    }
    if (first.sizes.size() == 1 && program_.output && program_.output->operation == first.next.operation)
      program_.output.reset();
  }

  void check_all_is_used() {
    for (const auto& [name, source] : unread_) wasted_.emplace(source, name);
    if (!wasted_.empty()) {
      const auto& [source, name] = *wasted_.begin();
      program_.refuse(
          source, columns_.at(source),
          message("nothing uses this value of ", in_quotes(name),
                  name == "return" || name == "penalty" ? message("; write ", name, " without =")
                                                        : "; to keep it for the next step, list it in \"state\""));
    }
    for (const std::string& name : std::span(program_.arguments).subspan(1)) {
      if (!read_.contains(name))
        options_.fail("arguments", message("no line uses ", in_quotes(name), "; leave it out"));
    }
    if (program_.heads > 1 && !uses_heads_)
      options_.fail("heads", "nothing in this cell has heads; use split_heads, or leave this out");
  }

  CellProgram& program_;
  const Options& options_;
  std::map<std::string, std::size_t> sizes_;
  /// The function that each name in quotes belongs to.
  std::map<std::string, std::string> parts_;
  std::size_t terms_ = 0;
  bool uses_heads_ = false;
  std::set<std::string> read_;
  /// The source of each value that nothing has read yet, and the names of those that were set again unread.
  std::map<std::string, std::size_t> unread_;
  std::map<std::size_t, std::string> wasted_;
  /// Of each line's target.
  std::map<std::size_t, std::size_t> columns_;
};

}  // namespace

CellProgram::CellProgram(const Options& of, std::int64_t units)
    : options(of),
      size(units),
      heads(of.get<std::int64_t>("heads", 1, "The equal parts that split_heads makes.", between(1, max_heads))),
      arguments(of.get("arguments", std::vector<std::string>{"x"},
                       "Names for the layer's first inputs: sequences, or one vector for all steps.")) {
  const Json state = of.get("state", Json::array({"h"}),
                            "The states: a list of names with `size` units each, or an object with each one's shape.");
  if (state.is_string()) of.fill("state", Json::array({state}));
  const auto lines = of.required<std::vector<std::string>>(
      "step", "Equations that run in order. The output is what `return` gives, or else the first state.");
  // `Options::finish` reports what is missing, or the misspelt key that is the cause.
  if (!of.given("step")) return;
  if (of.given("size") && size % heads != 0)
    of.fail("heads", message("it must divide the size, ", size, ", into equal parts"));

  ProgramReader reader(*this);
  reader.read_states(state);
  reader.name_inputs_and_states();
  reader.read_lines(lines);
}

std::string CellProgram::point_at(std::size_t source, std::size_t column, const std::string& problem) const {
  constexpr std::size_t context = 60;
  const Source& from = sources[source];
  const std::size_t start = column > context ? column - context : 0;
  std::string shown = from.text.substr(start, 2 * context);
  std::ranges::replace_if(shown, [](char c) { return c < ' ' || c > '~'; }, ' ');
  return message(from.line > 0 ? message("line ", from.line, ", ") : "", "column ", column, ": ", problem, "\n  ",
                 shown, "\n  ", std::string(column - 1 - start, ' '), '^');
}

void CellProgram::refuse(std::size_t source, std::size_t column, const std::string& problem) const {
  options.fail(sources[source].path, point_at(source, column, problem));
}

}  // namespace gyre
