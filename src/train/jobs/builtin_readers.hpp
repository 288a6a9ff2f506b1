#pragma once

#include "data/readers.hpp"
#include "layers/network/builtins.hpp"

namespace gyre {

/// Without an argument, this has the built-in types alone. Those are what a config that Gyre makes up itself means.
inline Registry with_builtin_readers(Registry registry = {}) {
  for (const ReaderType& reader : builtin_readers())
    BuiltinTypes(registry).add<Reader>(reader.name, reader.help, reader.make);
  return registry;
}

}  // namespace gyre
