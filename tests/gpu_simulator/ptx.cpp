// Reads PTX text.
#include "ptx.hpp"

#include <cctype>
#include <charconv>
#include <cstring>

namespace gyre::simulator {
namespace {

using Text = std::string_view;

std::vector<Module::Token> tokenize(Text text) {
  std::vector<Module::Token> tokens;
  std::uint32_t line = 1, used_bytes = ~0U;
  for (std::size_t at = 0; at < text.size();) {
    std::size_t end = at;
    while (end < text.size()) {
      if (text.substr(end, 2) == "::") {
        end += 2;
      } else if (std::isalnum(static_cast<unsigned char>(text[end])) || std::strchr("_$%.", text[end])) {
        ++end;
      } else {
        break;
      }
    }
    const Text word = text.substr(at, std::max<std::size_t>(end - at, 1));
    if (constexpr Text pragma = ".pragma \"used_bytes_mask "; text.substr(at).starts_with(pragma))
      used_bytes = std::strtoul(&text[at + pragma.size()], nullptr, 0);
    if (text.substr(at, 2) == "//" || word == ".version" || word == ".target" || word == ".address_size" ||
        word == ".pragma") {
      at = text.find('\n', at);
      continue;
    }
    line += word == "\n";
    if (!std::isspace(static_cast<unsigned char>(word[0]))) tokens.push_back({word, line, used_bytes});
    if (word == ";") used_bytes = ~0U;
    at += word.size();
  }
  return tokens;
}

struct Variable {
  Text name;
  Word element = 0, size = 0, alignment = 0;
  bool unsized = false;

  // Appends it to a segment of `used` bytes, and gives its offset.
  Word place(Word& used) const {
    const Word offset = (used + alignment - 1) / alignment * alignment;
    used = offset + size;
    return offset;
  }
};

struct Cursor {
  const Module& module;
  std::size_t at = 0;

  [[noreturn]] void refuse(Text what) const {
    const auto& token = module.tokens[std::clamp<std::size_t>(at, 1, module.tokens.size()) - 1];
    throw Fault{"the simulator does not support " + std::string(what) + ", " + module.quote(token.line)};
  }
  Text peek() const { return at < module.tokens.size() ? module.tokens[at].text : Text{}; }
  Text next() {
    if (at >= module.tokens.size()) refuse("text that ends early");
    return module.tokens[at++].text;
  }
  bool take(Text text) {
    const bool found = peek() == text;
    at += found;
    return found;
  }
  void expect(Text text) {
    if (const Text found = next(); found != text) refuse(found);
  }
  bool at_number() const { return peek() == "-" || peek().find_first_of("0123456789") == 0; }

  Word number() {
    const bool negative = take("-");
    Text text = next();
    const bool is_hex = text.size() > 2 && text[0] == '0' && std::strchr("xXfFdD", text[1]);
    if (is_hex) text.remove_prefix(2);
    if (text.ends_with('U')) text.remove_suffix(1);
    Word value = 0;
    if (std::from_chars(text.begin(), text.end(), value, is_hex ? 16 : 10).ptr != text.end()) refuse(text);
    return negative ? -value : value;
  }

  // What follows the name of a state space.
  Variable variable() {
    Variable v;
    while (peek().starts_with('.')) {
      const Text word = next();
      if (word == ".align") {
        v.alignment = number();
      } else if (word != ".ptr" && word != ".global") {
        v.size = v.element = type_named(word.substr(1)).bits / 8;
        if (!v.element) refuse(word);
      }
    }
    v.alignment = std::max(v.alignment, v.element);
    v.name = next();
    if (take("[")) {
      v.unsized = peek() == "]";
      v.size *= v.unsized ? 0 : number();
      expect("]");
    }
    return v;
  }

  std::vector<Variable> parameters() {
    std::vector<Variable> list;
    if (!take("(")) return list;
    while (!take(")")) {
      expect(".param");
      list.push_back(variable());
      take(",");
    }
    return list;
  }

  // Returns false if there is only a declaration.
  bool skip_body() {
    while (peek() != "{") {
      if (next() == ";") return false;
    }
    for (int depth = take("{"); depth > 0;) {
      const Text word = next();
      depth += (word == "{") - (word == "}");
    }
    return true;
  }
};

struct Operand {
  std::uint32_t reg = kZero;
  Word constant = 0;
};

// Decodes one use of a function's body into the kernel.
class Body {
 public:
  // What the bodies of one kernel have in common.
  struct Common {
    Kernel kernel;
    std::map<Text, Operand> names;
    Word dynamic_alignment = 1;
  };
  // Stands for the start of dynamic shared memory until all static shared memory is known.
  static constexpr std::uint32_t kDynamicShared = ~0u;

  Body(Common& common, Cursor cursor, int depth)
      : common_(common), kernel_(common.kernel), in_(cursor), depth_(depth) {}

  void read_entry() {
    for (const Variable& v : in_.parameters()) {
      kernel_.parameters.push_back({v.place(kernel_.parameter_bytes), v.size});
      define(v.name, {kZero, kParameters + kernel_.parameters.back().offset});
    }
    while (in_.peek() != "{") {
      const Text directive = in_.next();
      if (directive != ".maxntid" && directive != ".minnctapersm" && directive != ".maxnreg") in_.refuse(directive);
      Word product = in_.number();
      while (in_.take(",")) product *= in_.number();
      if (directive == ".maxntid") kernel_.most_threads = product;
    }
    read_statements();
    kernel_.code.push_back({.kind = Kind::exit, .line = in_.module.tokens[in_.at - 1].line});
  }

 private:
  struct Scope {
    std::map<Text, Operand> names;
    std::vector<Text> families;  // "%r" for %r<9>, whose members get a register at their first use
  };

  void define(Text name, Operand value) { scopes_.back().names[name] = value; }

  void read_statements() {
    in_.expect("{");
    for (scopes_.emplace_back(); scopes_.size() > 1;) {
      const Text word = in_.next();
      if (word == "{") {
        scopes_.emplace_back();
      } else if (word == "}") {
        scopes_.pop_back();
      } else if (word.starts_with('.')) {
        read_declaration(word);
      } else if (in_.take(":")) {
        if (!labels_.emplace(word, kernel_.code.size()).second) in_.refuse("a repeated label");
      } else if (word == "call" || word == "call.uni") {
        read_call();
      } else {
        read_instruction(word);
      }
    }
    labels_["ret"] = kernel_.code.size();
    for (const auto& [branch, label] : branches_) {
      if (!labels_.contains(label)) in_.refuse(label);
      kernel_.code[branch].constant[0] = labels_[label];
    }
  }

  void read_declaration(Text space) {
    if (space == ".reg") {
      in_.next();
      do {
        const Text name = in_.next();
        if (in_.take("<")) {
          scopes_.back().families.push_back(name);
          in_.number();
          in_.expect(">");
        } else {
          define(name, {kernel_.registers++});
        }
      } while (in_.take(","));
    } else if (space == ".local" || space == ".param") {
      const Variable v = in_.variable();
      define(v.name, {kZero, kLocal + v.place(kernel_.local_bytes)});
    } else if (space == ".shared") {
      define_shared(in_.variable());
    } else {
      in_.refuse(space);
    }
    in_.expect(";");
  }

  Operand define_shared(const Variable& v) {
    const auto [entry, fresh] = common_.names.try_emplace(v.name, Operand{kDynamicShared});
    if (v.unsized) common_.dynamic_alignment = std::max(common_.dynamic_alignment, v.alignment);
    if (fresh && !v.unsized) entry->second = {kZero, kSharedStart + v.place(kernel_.shared_bytes)};
    return entry->second;
  }

  void read_call() {
    std::vector<Operand> arguments;
    Text name;
    for (Text word = in_.next(); word != ";"; word = in_.next()) {
      if (in_.module.functions.contains(word)) {
        name = word;
      } else if (word != "(" && word != ")" && word != ",") {
        arguments.push_back(look_up(word));
      }
    }
    if (name.empty() || depth_ > 16) in_.refuse("indirect or recursive calls");
    Body callee(common_, {in_.module, in_.module.functions.at(name)}, depth_ + 1);
    std::size_t count = 0;
    for (const Variable& v : callee.in_.parameters()) callee.define(v.name, arguments.at(count++));
    callee.in_.expect(name);
    for (const Variable& v : callee.in_.parameters()) callee.define(v.name, arguments.at(count++));
    callee.read_statements();
  }

  void read_instruction(Text opcode) {
    const Module::Token& first = in_.module.tokens[in_.at - 1];
    Instruction i{.line = first.line, .used_bytes = first.used_bytes};
    if (opcode == "@") {
      i.skip_if = in_.take("!");
      i.guard = look_up(in_.next()).reg;
      opcode = in_.next();
    }
    if (opcode == "bra" || opcode == "bra.uni") branches_.emplace_back(kernel_.code.size(), in_.next());
    if (opcode == "ret" || opcode == "ret.uni") branches_.emplace_back(kernel_.code.size(), "ret");
    for (bool vector_first = in_.peek() == "{"; !in_.take(";");) {
      if (in_.take("}")) {
        if (vector_first) i.elements = i.operands;
      } else if (!in_.take(",") && !in_.take("|") && !in_.take("{") && !in_.take("[") && !in_.take("]")) {
        if (i.operands == Instruction::kMostOperands) in_.refuse(opcode);
        const Operand operand = read_operand();
        i.reg[i.operands] = operand.reg;
        i.constant[i.operands++] = operand.constant;
      }
    }
    if (!decode(opcode, i)) in_.refuse(opcode);
    kernel_.code.push_back(i);
  }

  Operand read_operand() {
    if (in_.at_number()) return {kZero, in_.number()};
    // Only the lowest bit of a predicate is read, so adding 1 negates it.
    const bool negated = in_.take("!");
    Operand operand = look_up(in_.next());
    operand.constant += in_.take("+") ? in_.number() : negated;
    return operand;
  }

  Operand look_up(Text name) {
    const Text family = name.substr(0, name.find_last_not_of("0123456789") + 1);
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->names.find(name); found != scope->names.end()) return found->second;
      if (std::count(scope->families.begin(), scope->families.end(), family)) {
        return scope->names[name] = {kernel_.registers++};
      }
    }
    const Module& module = in_.module;
    if (name == "_") return {kSink};
    if (name == "WARP_SZ") return {kZero, 32};
    if (common_.names.contains(name)) return common_.names[name];
    if (module.tables.contains(name)) return {kZero, module.tables.at(name)};
    if (module.shared.contains(name)) return define_shared(Cursor{module, module.shared.at(name)}.variable());
    kernel_.specials.push_back({kernel_.registers, special_index(name)});
    return common_.names[name] = {kernel_.registers++};
  }

  std::uint32_t special_index(Text name) const {
    std::uint32_t index = 0;
    for (const Text vector : kSpecialVectors) {
      for (const char* axis : {".x", ".y", ".z"}) {
        if (name == std::string(vector) + axis) return index;
        ++index;
      }
    }
    for (const Text scalar : kSpecialScalars) {
      if (name == scalar) return index;
      ++index;
    }
    in_.refuse(name);
  }

  Common& common_;
  Kernel& kernel_;
  Cursor in_;
  int depth_;
  std::vector<Scope> scopes_{1};
  std::map<Text, std::size_t> labels_;
  std::vector<std::pair<std::size_t, Text>> branches_;
};

void read_table(Cursor& in, Module& module) {
  const Variable v = in.variable();
  const Memory& memory = allocate(v.size, module.device);
  module.tables[v.name] = memory.base;
  char* bytes = memory.write(memory.base, v.size);
  for (Word offset = 0; !in.take(";");) {
    if (in.take("=") || in.take("{") || in.take("}") || in.take(",")) continue;
    const Word value = in.number();
    if (offset >= v.size) in.refuse("a table longer than its size");
    std::memcpy(bytes + offset, &value, v.element);
    offset += v.element;
  }
}

}  // namespace

Module::Module(const char* ptx, int owner) : text(ptx), device(owner), tokens(tokenize(text)) {
  for (Cursor in{*this}; in.at < tokens.size();) {
    const Text word = in.next();
    const std::size_t start = in.at;
    if (word == ".entry") {
      entries[in.next()] = start + 1;
      in.skip_body();
    } else if (word == ".func") {
      in.parameters();
      const Text name = in.next();
      if (in.skip_body()) functions[name] = start;
    } else if (word == ".shared") {
      shared[in.variable().name] = start;
      in.expect(";");
    } else if (word == ".global" || word == ".const") {
      read_table(in, *this);
    } else if (word != ".visible" && word != ".extern" && word != ".weak") {
      in.refuse(word);
    }
  }
}

Kernel Module::decode_kernel(Text name) const {
  Body::Common common{{std::string(name), this}};
  Body(common, {*this, entries.at(name)}, 0).read_entry();
  Kernel& kernel = common.kernel;
  const Word start = kSharedStart + Variable{.alignment = common.dynamic_alignment}.place(kernel.shared_bytes);
  for (Instruction& i : kernel.code) {
    for (int index = 0; index < i.operands; ++index) {
      if (i.reg[index] != Body::kDynamicShared) continue;
      i.reg[index] = kZero;
      i.constant[index] += start;
    }
  }
  return std::move(kernel);
}

std::string Module::quote(std::uint32_t line) const {
  std::size_t start = 0;
  for (std::uint32_t count = 1; count < line; ++count) start = text.find('\n', start) + 1;
  start = std::min(text.find_first_not_of(" \t", start), text.size());
  return "PTX line " + std::to_string(line) + " `" + text.substr(start, text.find('\n', start) - start) + "`";
}

}  // namespace gyre::simulator
