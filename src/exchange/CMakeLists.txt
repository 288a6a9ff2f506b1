gyre_library(exchange COLD PUBLIC gyre_model PRIVATE gyre_compile gyre_numpy ONNX::onnx_proto protobuf::libprotobuf)
