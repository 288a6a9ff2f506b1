// Declared options as a JSON Schema and as a reference page.
#include <algorithm>
#include <cmath>

#include "core/config.hpp"
#include "core/message.hpp"
#include "core/options_state.hpp"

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

Json object_schema(const Options& options, const std::string& type) {
  Json properties = Json::object();
  Json required = Json::array();
  if (!type.empty()) {
    properties["type"] = {{"const", type}};
    required.push_back("type");
  }
  for (const Entry& entry : OptionsState::of(options).entries) {
    Json schema = element_schema(entry);
    if (entry.type.list) schema = {{"anyOf", Json::array({Json{{"type", "array"}, {"items", schema}}, schema})}};
    schema["description"] = entry.help;
    if (!entry.fallback.is_null()) schema["default"] = entry.fallback;
    if (entry.required) required.push_back(entry.name);
    properties[entry.name] = std::move(schema);
  }
  return {{"type", "object"}, {"properties", properties}, {"required", required}, {"additionalProperties", false}};
}

std::string table_cell(std::string_view text) {
  std::string cell;
  for (const char c : text) cell += c == '|' ? "\\|" : c == '<' ? "&lt;" : std::string(1, c);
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

void add_rows(const Options& options, const std::string& prefix, std::vector<std::string>& rows) {
  for (const Entry& entry : OptionsState::of(options).entries) {
    const std::string fallback = entry.required             ? "required"
                                 : entry.fallback.is_null() ? ""
                                                            : message('`', entry.fallback.dump(), '`');
    rows.push_back(message("| `", prefix, entry.name, "` | ", table_cell(values_text(entry)), " | ", fallback, " | ",
                           table_cell(entry.help), " |\n"));
    if (entry.form == Entry::Form::section) {
      add_rows(entry.children.front(), message(prefix, entry.name, entry.type.list ? "[]." : "."), rows);
    }
  }
}

std::vector<std::string> rows_of(const Options& options) {
  std::vector<std::string> rows;
  add_rows(options, "", rows);
  return rows;
}

std::string table(const std::vector<std::string>& rows) {
  std::string text = rows.empty() ? "" : "\n| option | values | default | meaning |\n|---|---|---|---|\n";
  for (const std::string& row : rows) text += row;
  return text;
}

std::string family_reference(const FamilyDescription& family) {
  std::vector<std::vector<std::string>> rows;
  for (const FamilyDescription::Type& type : family.types) rows.push_back(rows_of(type.options));
  const auto is_in = [](const std::vector<std::string>& list, const std::string& row) {
    return std::ranges::find(list, row) != list.end();
  };
  std::vector<std::string> shared = rows.size() > 1 ? rows.front() : std::vector<std::string>();
  for (const auto& own : rows) std::erase_if(shared, [&](const std::string& row) { return !is_in(own, row); });

  std::string text =
      message("\n## ", family.name, " types\n", shared.empty() ? "" : "\nEvery type takes these:\n", table(shared));
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::erase_if(rows[i], [&](const std::string& row) { return is_in(shared, row); });
    text += message("\n### `", family.types[i].name, "`\n\n", family.types[i].help, '\n', table(rows[i]));
  }
  return text;
}

}  // namespace

Json json_schema(const DeclareOptions& declare) {
  std::deque<FamilyDescription> families;
  Json schema = object_schema(describe(declare, families));
  schema["properties"]["$schema"] = {{"type", "string"}};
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
