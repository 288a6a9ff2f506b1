#include "core/options/plugin_types.hpp"

#include "core/messages/message.hpp"
#include "core/messages/suggest.hpp"
#include "core/options/options_state.hpp"

namespace gyre {
namespace {

constexpr const char* mark = "$plugin";

std::string qualified(const std::string& type, bool marked) { return marked ? "plugin:" + type : type; }

bool is_marked(const Options& options) { return OptionsState::of(options).find(mark) != nullptr; }

}  // namespace

void declare_type_origin(const Options& options, const std::string& name, bool built_in) {
  // One type may hand its options to another that does its work.
  if (options.type() != name && OptionsState::of(options).families == nullptr) return;
  if (!built_in) {
    if (!options.get(mark, true, "Keeps a built-in type of the same name from standing in for this one."))
      options.fail(mark, "a plugin's type wins over a built-in one; to use that, leave out this key and the plugin");
  } else if (options.given(mark) && !is_marked(options)) {
    options.fail(mark, message("this is not the built-in ", in_quotes(name),
                               "; give its --plugin, or use the program that has it"));
  }
}

std::string qualified_type(const Options& options) { return qualified(options.type(), is_marked(options)); }

std::string qualified_type(const Json& filled) {
  return qualified(filled.at("type").as_string(), filled.find(mark) != nullptr);
}

}  // namespace gyre
