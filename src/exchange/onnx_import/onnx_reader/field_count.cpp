#include "exchange/onnx_import/onnx_reader/field_count.hpp"

#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/wire_format_lite.h>

#include <algorithm>

#include "core/messages/message.hpp"

namespace gyre::onnx_import {
namespace {

using Wire = google::protobuf::internal::WireFormatLite;

constexpr std::int64_t max_fields = 4'000'000;

/// The messages of onnx.proto. A `container` is a sequence or an optional, and a `flat` one holds no others.
enum class Proto : std::uint8_t {
  model,
  training,
  function,
  graph,
  node,
  attribute,
  sparse,
  info,
  type,
  tensor_type,
  container,
  map,
  flat
};

struct Nesting {
  Proto outer;
  int field;
  Proto inner;
};

constexpr Nesting nestings[] = {
    {Proto::model, 7, Proto::graph},       {Proto::model, 20, Proto::training},  {Proto::model, 25, Proto::function},
    {Proto::training, 1, Proto::graph},    {Proto::training, 2, Proto::graph},   {Proto::function, 7, Proto::node},
    {Proto::graph, 1, Proto::node},        {Proto::graph, 5, Proto::flat},       {Proto::graph, 11, Proto::info},
    {Proto::graph, 12, Proto::info},       {Proto::graph, 13, Proto::info},      {Proto::graph, 14, Proto::flat},
    {Proto::graph, 15, Proto::sparse},     {Proto::node, 5, Proto::attribute},   {Proto::attribute, 5, Proto::flat},
    {Proto::attribute, 6, Proto::graph},   {Proto::attribute, 10, Proto::flat},  {Proto::attribute, 11, Proto::graph},
    {Proto::attribute, 14, Proto::type},   {Proto::attribute, 15, Proto::type},  {Proto::attribute, 22, Proto::sparse},
    {Proto::attribute, 23, Proto::sparse}, {Proto::sparse, 1, Proto::flat},      {Proto::sparse, 2, Proto::flat},
    {Proto::info, 2, Proto::type},         {Proto::type, 1, Proto::tensor_type}, {Proto::type, 4, Proto::container},
    {Proto::type, 5, Proto::map},          {Proto::type, 8, Proto::tensor_type}, {Proto::type, 9, Proto::container},
    {Proto::tensor_type, 2, Proto::flat},  {Proto::container, 1, Proto::type},   {Proto::map, 2, Proto::type}};

/// Returns false at damage, which the parser then reports.
bool count_fields(google::protobuf::io::CodedInputStream& in, Proto proto, std::int64_t& count) {
  while (const std::uint32_t tag = in.ReadTag()) {
    const bool has_length = Wire::GetTagWireType(tag) == Wire::WIRETYPE_LENGTH_DELIMITED;
    // A number takes little more once it is parsed.
    if (has_length && ++count > max_fields) fail("it has more than the limit of ", max_fields, " fields");
    const auto* nesting = std::ranges::find_if(nestings, [&](const Nesting& candidate) {
      return candidate.outer == proto && candidate.field == Wire::GetTagFieldNumber(tag);
    });
    if (!has_length || nesting == std::end(nestings)) {
      if (!Wire::SkipField(&in, tag)) return false;
      continue;
    }
    int length = 0;
    if (!in.ReadVarintSizeAsInt(&length)) return false;
    const auto [limit, depth_left] = in.IncrementRecursionDepthAndPushLimit(length);
    if (depth_left < 0 || !count_fields(in, nesting->inner, count) || !in.DecrementRecursionDepthAndPopLimit(limit))
      return false;
  }
  return true;
}

}  // namespace

void require_few_fields(std::string_view bytes) {
  google::protobuf::io::CodedInputStream in(reinterpret_cast<const std::uint8_t*>(bytes.data()),
                                            static_cast<int>(bytes.size()));
  std::int64_t count = 0;
  count_fields(in, Proto::model, count);
}

}  // namespace gyre::onnx_import
