#include "gyre/core/options.hpp"

#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/options_state.hpp"

namespace gyre {
namespace {

using Entry = OptionsState::Entry;

using ValueType = OptionsState::ValueType;

bool has_kind(const Json& value, Json::Kind kind) {
  if (kind == Json::Kind::integer) return value.is_integer();
  if (kind == Json::Kind::real) return value.is_number();
  return kind == Json::Kind::null || value.kind() == kind;
}

bool in_range(double number, const Allowed& allowed) {
  return (allowed.excludes_low ? number > allowed.low : number >= allowed.low) &&
         (allowed.excludes_high ? number < allowed.high : number <= allowed.high);
}

void check_value(const Options& options, const std::string& name, const Json& value, const ValueType& type,
                 const Allowed& allowed) {
  if (!has_kind(value, type.kind)) {
    const std::string expected = allowed.choices.empty() ? kind_text(type.kind) : range_text(allowed);
    options.fail(name,
                 message("expected ", expected, ", not ", value.is_string() ? "the string " : "", excerpt(value)));
  }
  if (value.is_number()) {
    for (const Allowed& range : {allowed, between(type.low, type.high)}) {
      if (!in_range(value.as_number(), range))
        options.fail(name, message("must be ", range_text(range), ", not ", excerpt(value)));
    }
  }
  if (value.is_string() && !allowed.choices.empty() &&
      std::ranges::find(allowed.choices, value.as_string()) == allowed.choices.end()) {
    options.fail(name, message("unknown value ", excerpt(value), "; ", suggestion(value.as_string(), allowed.choices)));
  }
}

Json stand_in(const ValueType& type, const Allowed& allowed) {
  if (type.list) return Json::array();
  const double number = in_range(1, allowed)           ? 1
                        : !std::isfinite(allowed.high) ? allowed.low + 1
                        : !std::isfinite(allowed.low)  ? allowed.high - 1
                                                       : (allowed.low + allowed.high) / 2;
  switch (type.kind) {
    case Json::Kind::boolean:
      return false;
    case Json::Kind::integer:
      return std::ceil(number);
    case Json::Kind::real:
      return number;
    case Json::Kind::string:
      return allowed.choices.empty() ? "" : allowed.choices.front();
    default:
      return {};
  }
}

/// The entry of `name`, and whether it is new.
std::pair<Entry&, bool> declare_entry(const Options& options, std::string_view name, std::string_view help,
                                      Entry::Form form) {
  OptionsState& state = OptionsState::of(options);
  if (Entry* entry = state.find(name)) {
    if (entry->form != form) fail("the option ", in_quotes(name), " is declared twice, in different ways");
    return {*entry, false};
  }
  return {state.entries.emplace_back(Entry{.name = std::string(name), .help = std::string(help), .form = form}), true};
}

/// Each element of the list `name` with its path.
std::vector<std::pair<Json, std::string>> elements(const Options& options, std::string_view name) {
  const OptionsState& state = OptionsState::of(options);
  if (!options.given(name)) return {};
  const Json& value = state.object.at(name);
  if (!value.is_array()) return {{value, state.path_to(name)}};
  std::vector<std::pair<Json, std::string>> result;
  for (const Json& item : value.items())
    result.emplace_back(item, message(state.path_to(name), '[', result.size(), ']'));
  return result;
}

void run_declare(const DeclareOptions& declare, Options& options) {
  try {
    declare(options);
  } catch (const Error&) {
    if (OptionsState::of(options).families != nullptr) return;  // An empty object need not be valid.
    refuse_missing_keys(options);                               // A stand-in may be the cause.
    throw;
  }
}

void describe_family(const TypeFamily& family, std::deque<FamilyDescription>& families) {
  if (std::ranges::find(families, family.name, &FamilyDescription::name) != families.end()) return;
  FamilyDescription& description = families.emplace_back(FamilyDescription{.name = family.name});
  for (const TypeFamily::Type& type : family.types) {
    description.types.push_back({type.name, type.help, describe(type.declare, families)});
  }
}

std::string types_with_key(const TypeFamily& family, const std::string& key) {
  std::deque<FamilyDescription> families;
  describe_family(family, families);
  std::string owners;
  for (const FamilyDescription::Type& type : families.front().types) {
    if (OptionsState::of(type.options).find(key) != nullptr) owners += (owners.empty() ? "" : ", ") + type.name;
  }
  return owners;
}

Options typed_child(const Options& parent, const Json& value, std::string path, const TypeFamily& family) {
  Options child = OptionsState::child_of(parent, value.is_string() ? Json{{"type", value}} : value, std::move(path));
  OptionsState& state = OptionsState::of(child);
  std::vector<std::string> names;
  for (const TypeFamily::Type& type : family.types) names.push_back(type.name);

  const Json* name = state.object.find("type");
  if (name == nullptr) {
    for (const std::string& key : state.object.keys()) {
      if (!nearest_name(key, std::vector<std::string>{"type"}).empty())
        child.fail(key, R"(unknown key; did you mean "type"?)");
    }
    child.fail("type", message("is required; ", suggestion("", names)));
  }
  check_value(child, "type", *name, {.kind = Json::Kind::string}, {});
  const auto type = std::ranges::find(family.types, name->as_string(), &TypeFamily::Type::name);
  if (type == family.types.end()) {
    child.fail(value.is_string() ? "" : "type",
               message("unknown ", family.name, " type ", excerpt(*name), "; ", suggestion(name->as_string(), names)));
  }
  state.type = type->name;
  state.is_typed = true;
  run_declare(type->declare, child);
  if (const std::string* key = state.first_unknown()) state.owners_of_unknown = types_with_key(family, *key);
  return child;
}

std::pair<Entry&, bool> declare_typed(const Options& options, std::string_view name, std::string_view help,
                                      const TypeFamily& family) {
  const auto declared = declare_entry(options, name, help, Entry::Form::typed);
  declared.first.family = family.name;
  if (auto* families = OptionsState::of(options).families) describe_family(family, *families);
  return declared;
}

}  // namespace

std::string kind_text(Json::Kind kind) {
  switch (kind) {
    case Json::Kind::boolean:
      return "true or false";
    case Json::Kind::integer:
      return "a whole number";
    case Json::Kind::real:
      return "a number";
    case Json::Kind::string:
      return "a string";
    default:
      return "any value";
  }
}

std::string range_text(const Allowed& allowed) {
  std::string text;
  for (const std::string& choice : allowed.choices) {
    text += message(text.empty() ? "" : &choice == &allowed.choices.back() ? " or " : ", ", in_quotes(choice));
  }
  const auto add_bound = [&](double bound, std::string_view relation) {
    const Json number = bound;
    if (std::isfinite(bound))
      text += message(text.empty() ? "" : " and ", relation,
                      (number.is_integer() ? Json(number.as_integer()) : number).dump());
  };
  add_bound(allowed.low, allowed.excludes_low ? "above " : "at least ");
  add_bound(allowed.high, allowed.excludes_high ? "below " : "at most ");
  return text;
}

Options describe(const DeclareOptions& declare, std::deque<FamilyDescription>& families) {
  Options options;
  OptionsState::of(options).families = &families;
  run_declare(declare, options);
  return options;
}

void count_typed_elements(const Options& options, std::string_view name, std::size_t count) {
  auto& total = *OptionsState::of(options).typed_elements;
  total += count;
  if (total > max_typed_elements)
    options.fail(name, message("a config may list ", max_typed_elements, " layers and losses at most"));
}

Options OptionsState::child_of(const Options& parent, Json object, std::string path) {
  Options child(std::move(object), of(parent).source, std::move(path));
  of(child).parent = parent.state_;
  of(child).families = of(parent).families;
  of(child).typed_elements = of(parent).typed_elements;
  return child;
}

Entry* OptionsState::find(std::string_view name) {
  const auto found = std::ranges::find(entries, name, &Entry::name);
  return found == entries.end() ? nullptr : &*found;
}

std::string OptionsState::path_to(std::string_view name) const {
  return message(path, path.empty() || name.empty() ? "" : ".", name);
}

Options::Options() : Options(Json::object()) {}

Options::Options(Json object, std::string source, std::string path) : state_(std::make_shared<OptionsState>()) {
  state_->object = object.is_null() ? Json::object() : std::move(object);
  state_->source = std::move(source);
  state_->path = std::move(path);
  if (!state_->object.is_object()) fail({}, message("expected an object in braces, not ", excerpt(state_->object)));
}

Json Options::read(std::string_view name, const ValueType& type, const Json& fallback, bool required,
                   std::string_view help, const Allowed& allowed) const {
  auto [entry, is_new] = declare_entry(*this, name, help, Entry::Form::value);
  if (is_new) {
    entry.type = type;
    entry.allowed = allowed;
    entry.value = entry.fallback = fallback;
    entry.required = required;
  }
  if (!given(name)) {
    if (!entry.value.is_null()) return entry.value;
    entry.missing = entry.missing || required;
    return required ? stand_in(type, allowed) : fallback;
  }
  const Json& value = state_->object.at(name);
  if (type.list && value.is_array()) {
    if (required && value.items().empty()) fail(name, "may not be empty");
    for (std::size_t i = 0; i < value.items().size(); ++i) {
      check_value(*this, message(name, '[', i, ']'), value.items()[i], type, allowed);
    }
  } else {
    check_value(*this, entry.name, value, type, allowed);
  }
  entry.value = type.list && !value.is_array() ? Json::array({value}) : value;
  return entry.value;
}

Options Options::section(std::string_view name, std::string_view help) const {
  auto [entry, is_new] = declare_entry(*this, name, help, Entry::Form::section);
  if (entry.children.empty()) {
    entry.children.push_back(
        OptionsState::child_of(*this, given(name) ? state_->object.at(name) : Json(), state_->path_to(name)));
  }
  return entry.children.front();
}

std::vector<Options> Options::sections(std::string_view name, std::string_view help,
                                       const DeclareOptions& declare) const {
  auto [entry, is_new] = declare_entry(*this, name, help, Entry::Form::section);
  entry.type.list = true;
  if (state_->families != nullptr) {
    entry.children = {describe(declare, *state_->families)};
    return {};
  }
  if (!is_new) return entry.children;
  for (auto& [value, path] : elements(*this, name)) {
    run_declare(declare, entry.children.emplace_back(OptionsState::child_of(*this, std::move(value), std::move(path))));
  }
  return entry.children;
}

Options Options::typed(std::string_view name, const Json& fallback, std::string_view help,
                       const TypeFamily& family) const {
  auto [entry, is_new] = declare_typed(*this, name, help, family);
  if (is_new) entry.fallback = fallback;
  const Json& value = given(name) ? state_->object.at(name) : fallback;
  if (entry.children.empty() && !value.is_null())
    entry.children.push_back(typed_child(*this, value, state_->path_to(name), family));
  return entry.children.empty() ? OptionsState::child_of(*this, {}, state_->path_to(name)) : entry.children.front();
}

Options Options::required_typed(std::string_view name, std::string_view help, const TypeFamily& family) const {
  Options child = typed(name, {}, help, family);
  Entry& entry = *state_->find(name);
  entry.required = true;
  entry.missing = entry.children.empty();
  return child;
}

std::vector<Options> Options::typed_list(std::string_view name, std::string_view help, const TypeFamily& family,
                                         bool required) const {
  auto [entry, is_new] = declare_typed(*this, name, help, family);
  if (!is_new) return entry.children;
  entry.type.list = true;
  entry.required = required;
  entry.missing = required && !given(name);
  for (auto& [value, path] : elements(*this, name)) {
    count_typed_elements(*this, name, 1);
    entry.children.push_back(typed_child(*this, value, std::move(path), family));
  }
  if (required && given(name) && entry.children.empty()) fail(name, "may not be empty");
  return entry.children;
}

const std::string& Options::type() const { return state_->type; }

bool Options::given(std::string_view name) const {
  const Json* value = state_->object.find(name);
  return value != nullptr && !value->is_null();
}

void Options::fill(std::string_view name, Json value) const {
  Entry* entry = state_->find(name);
  if (entry == nullptr || entry->form != Entry::Form::value)
    gyre::fail("fill: no option ", in_quotes(name), " was read");
  entry->value = std::move(value);
  entry->missing = false;
}

std::string Options::place(std::string_view name) const {
  const std::string path = state_->path_to(name);
  return message(state_->source, state_->source.empty() || path.empty() ? "" : ": ", path);
}

void Options::fail(std::string_view name, std::string_view problem) const {
  const std::string where = place(name);
  gyre::fail<InputError>(where, where.empty() ? "" : ": ", problem);
}

void Options::finish() const {
  refuse_unknown_keys(*this);
  refuse_missing_keys(*this);
}

Json Options::filled() const {
  Json result = Json::object();
  if (state_->is_typed) result["type"] = state_->type;
  for (const Entry& entry : state_->entries) {
    Json value = entry.value;
    if (entry.form != Entry::Form::value && entry.type.list) {
      value = Json::array();
      for (const Options& child : entry.children) value.push_back(child.filled());
    } else if (!entry.children.empty()) {
      value = entry.children.front().filled();
    }
    if (!value.is_null()) result[entry.name] = std::move(value);
  }
  return result;
}

}  // namespace gyre
