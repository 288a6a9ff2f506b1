// Declared options as a JSON Schema and as a reference page.
#include <algorithm>
#include <cmath>

#include "core/messages/message.hpp"
#include "core/options/options_state.hpp"
#include "core/options/schema.hpp"

namespace gyre {
namespace {

using Entry = OptionsState::Entry;

std::string schema_type(Json::Kind kind) {
  switch (kind) {
    case Json::Kind::boolean:
      return "boolean";
    case Json::Kind::integer:
      return "integer";
    case Json::Kind::real:
      return "number";
    case Json::Kind::string:
      return "string";
    default:
      return {};
  }
}

Json object_schema(const Options& options, const std::string& type = {});

Json element_schema(const Entry& entry) {
  if (entry.form == Entry::Form::typed) return {{"$ref", "#/$defs/" + entry.family}};
  if (entry.form == Entry::Form::section) return object_schema(entry.children.front());
  Json schema = Json::object();
  const Allowed& allowed = entry.allowed;
  if (entry.type.kind != Json::Kind::null) schema["type"] = schema_type(entry.type.kind);
  if (!allowed.choices.empty()) schema["enum"] = allowed.choices;
  if (std::isfinite(allowed.low)) schema[allowed.excludes_low ? "exclusiveMinimum" : "minimum"] = allowed.low;
  if (std::isfinite(allowed.high)) schema[allowed.excludes_high ? "exclusiveMaximum" : "maximum"] = allowed.high;
  return schema;
}

/// Null stands for an option left out.
Json or_null(Json schema) {
  if (schema.find("$ref") != nullptr) schema = {{"anyOf", Json::array({schema})}};
  if (schema.find("anyOf") != nullptr) schema["anyOf"].push_back({{"type", "null"}});
  if (schema.find("type") != nullptr) schema["type"] = Json::array({schema.at("type"), "null"});
  if (schema.find("enum") != nullptr) schema["enum"].push_back(nullptr);
  return schema;
}

Json entry_schema(const Entry& entry) {
  Json schema = element_schema(entry);
  if (entry.type.list) {
    Json list{{"type", "array"}, {"items", entry.form == Entry::Form::section ? or_null(schema) : schema}};
    if (entry.required) list["minItems"] = 1;
    schema = {{"anyOf", Json::array({list, schema})}};
  }
  return entry.required ? schema : or_null(schema);
}

Json object_schema(const Options& options, const std::string& type) {
  Json properties = Json::object();
  Json required = Json::array();
  if (!type.empty()) {
    properties["type"] = {{"const", type}};
    required.push_back("type");
  }
  for (const Entry& entry : OptionsState::of(options).entries) {
    Json schema = entry_schema(entry);
    schema["description"] = entry.help;
    if (!entry.fallback.is_null()) schema["default"] = entry.fallback;
    if (entry.required) required.push_back(entry.name);
    properties[entry.name] = std::move(schema);
  }
  return {{"type", "object"}, {"properties", properties}, {"required", required}, {"additionalProperties", false}};
}

std::string table_cell(std::string_view text) {
  std::string cell;
  for (const char c : text) cell += c == '|' ? "\\|" : std::string(1, c);
  return cell;
}

std::string values_text(const Entry& entry) {
  const std::string list = entry.type.list ? "list of: " : "";
  if (entry.form == Entry::Form::typed) return message(list, '[', entry.family, "](#", entry.family, "-types)");
  if (entry.form == Entry::Form::section) return list + "object";
  const std::string range = range_text(entry.allowed);
  if (!entry.allowed.choices.empty()) return list + range;
  const std::string kind = entry.type.kind == Json::Kind::null ? "any" : schema_type(entry.type.kind);
  return message(list, kind, range.empty() ? "" : ", ", range);
}

struct Row {
  std::string option;
  std::string text;

  bool operator==(const Row&) const = default;
};
using Rows = std::vector<Row>;

Rows rows_of(const Options& options, const std::string& prefix = {}) {
  Rows rows;
  for (const Entry& entry : OptionsState::of(options).entries) {
    const std::string fallback = entry.required             ? "required"
                                 : entry.fallback.is_null() ? ""
                                                            : message('`', entry.fallback.dump(), '`');
    rows.push_back({message('`', prefix, entry.name, '`'),
                    message(table_cell(values_text(entry)), " | ", fallback, " | ", table_cell(entry.help))});
    if (entry.form != Entry::Form::section) continue;
    const Rows nested = rows_of(entry.children.front(), message(prefix, entry.name, entry.type.list ? "[]." : "."));
    rows.insert(rows.end(), nested.begin(), nested.end());
  }
  return rows;
}

std::string table(const Rows& rows) {
  std::string text = rows.empty() ? "" : "\n| option | values | default | meaning |\n|---|---|---|---|\n";
  for (const Row& row : rows) text += message("| ", row.option, " | ", row.text, " |\n");
  return text;
}

/// Those of `rows` that `others` has too, or else those that it lacks.
Rows filtered(Rows rows, const Rows& others, bool in_others) {
  std::erase_if(rows, [&](const Row& row) { return (std::ranges::find(others, row) != others.end()) != in_others; });
  return rows;
}

std::string family_reference(const FamilyDescription& family) {
  constexpr std::size_t most_repeated_rows = 2;
  std::vector<Rows> rows;
  for (const FamilyDescription::Type& type : family.types) rows.push_back(rows_of(type.options));
  Rows shared = rows.size() > 1 ? rows.front() : Rows();
  for (const Rows& own : rows) shared = filtered(shared, own, true);

  std::string text =
      message("\n## ", family.name, " types\n", shared.empty() ? "" : "\nEvery type takes these:\n", table(shared));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i] = filtered(rows[i], shared, false);
    text += message("\n### `", family.types[i].name, "`\n\n", family.types[i].help, '\n');
    for (std::size_t earlier = 0; earlier < i; ++earlier) {
      const Rows repeated = filtered(rows[i], rows[earlier], true);
      if (repeated.size() <= most_repeated_rows) continue;
      text += message("\nAs for `", family.types[earlier].name, "`:");
      for (const Row& row : repeated) text += message(' ', row.option, &row == &repeated.back() ? ".\n" : ",");
      rows[i] = filtered(rows[i], repeated, false);
    }
    text += table(rows[i]);
  }
  return text;
}

}  // namespace

Json json_schema(const DeclareOptions& declare) {
  std::deque<FamilyDescription> families;
  Json schema = object_schema(describe(declare, families));
  schema["properties"]["$schema"] = or_null({{"type", "string"}});
  schema["$schema"] = "https://json-schema.org/draft/2020-12/schema";
  for (const FamilyDescription& family : families) {
    Json forms = Json::array();
    Json bare_names = Json::array();
    for (const FamilyDescription::Type& type : family.types) {
      Json form = object_schema(type.options, type.name);
      form["description"] = type.help;
      if (form.at("required").items().size() == 1) bare_names.push_back(type.name);
      forms.push_back(std::move(form));
    }
    if (!bare_names.items().empty()) forms.push_back({{"enum", bare_names}});
    schema["$defs"][family.name] = {{"anyOf", forms}};
  }
  return schema;
}

std::string markdown_reference(const DeclareOptions& declare) {
  std::deque<FamilyDescription> families;
  std::string text = table(rows_of(describe(declare, families)));
  for (const FamilyDescription& family : families) text += family_reference(family);
  return text;
}

}  // namespace gyre
