gyre_library(exchange PUBLIC gyre_model PRIVATE gyre_compile gyre_numpy onnx_proto)
