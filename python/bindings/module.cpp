#include "bindings.hpp"
#include "gyre/core/json.hpp"

namespace gyre::python {
namespace {

/// A message may quote a file whose bytes are no UTF-8.
void raise_as(const std::exception_ptr& thrown, void* type) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const std::string text = error.what();
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
    if (message.is_valid()) PyErr_SetObject(static_cast<PyObject*>(type), message.ptr());
  }
}

void bind_all(nb::module_& module) {
  // A daemon thread may still hold objects when the interpreter ends.
  nb::set_leak_warnings(false);
  PyObject* const error = PyErr_NewExceptionWithDoc(
      "gyre.Error", "A fault in a config, the data, a model file or a call, as the command line words it.", nullptr,
      nullptr);
  module.attr("Error") = nb::handle(error);
  nb::register_exception_translator(raise_as, error);
  module.attr("version") = GYRE_VERSION;
  module.def("plain_json", [](const nb::bytes& text, const nb::bytes& source) {
    return Json::parse(view_of(text), view_of(source)).dump();
  });
  bind_commands(module);
  bind_stream(module);
  bind_model(module);
  bind_layers(module);
  bind_tables(module);
}

}  // namespace
}  // namespace gyre::python

NB_MODULE(_core, module) { gyre::python::bind_all(module); }
