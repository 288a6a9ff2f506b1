#include "io/files.hpp"

#include <gtest/gtest.h>

#include "io/safetensors.hpp"
#include "support/backends.hpp"
#include "support/scratch.hpp"

namespace gyre::testing {
namespace {

using namespace std::string_literals;

std::string safetensors_bytes(const std::string& header, const std::string& data) {
  const std::uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + data;
}

TEST(Files, AFileChangesOnlyAtCommit) {
  const Scratch scratch;
  const std::string path = scratch.write("a", "old");
  {
    OutputFile abandoned(path);
    abandoned.write("half");
    EXPECT_EQ(read_file(path), "old");
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(scratch.folder()), {}), 1);
  std::filesystem::create_symlink(path, scratch.path("link"));
  write_file(scratch.path("link"), "new");
  EXPECT_EQ(read_file(path), "new");
  expect_error([&] { write_file(scratch.path("no/b"), ""); }, {"no/b", "cannot be written"});
  expect_error([&] { read_file(scratch.folder()); }, {"cannot be read"});
}

TEST(Safetensors, KeepsEveryTypeAndNoticesAnyChangedByte) {
  const Scratch scratch;
  const TensorFile file{.tensors = {{"a", Tensor::of<bool>({true, false, true})},
                                    {"b", Tensor::of<float>({2, 1}, {1.5F, -2})},
                                    {"c", Tensor(0.1)},
                                    {"d", Tensor::zeros(int32, {0, 4})},
                                    {"e", Tensor(std::int64_t{-7})}},
                        .metadata = {{"note", "\"é\""}}};
  write_safetensors(scratch.path("t"), file);
  const std::string bytes = scratch.read("t");
  const TensorFile read = parse_safetensors(bytes, "t");
  EXPECT_EQ(read.metadata, file.metadata);
  for (const auto& [name, tensor] : file.tensors) {
    EXPECT_EQ(read.tensors.at(name).dtype(), tensor.dtype());
    EXPECT_TRUE(close(read.tensors.at(name), tensor, 0));
  }
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THROW(parse_safetensors(bytes.substr(0, size), "t"), InputError) << size;
  }
  for (const std::size_t position : {bytes.find("note"), bytes.find("\"b\"") + 1, bytes.size() - 5}) {
    std::string damaged = bytes;
    damaged[position] ^= 16;
    expect_error([&] { parse_safetensors(damaged, "t"); }, {"t: ", "checksum"});
  }
}

TEST(Safetensors, WidensHalfPrecision) {
  const TensorFile file = parse_safetensors(
      safetensors_bytes(
          R"({"h":{"dtype":"F16","shape":[4],"data_offsets":[0,8]},"b":{"dtype":"BF16","shape":[],"data_offsets":[8,10]}})",
          "\x00\x3C\x00\xC1\x01\x00\xFF\x7B\x49\x40"s),
      "t");
  EXPECT_EQ(file.tensors.at("h").to_vector<float>(), (std::vector<float>{1, -2.5F, 0x1p-24F, 65504}));
  EXPECT_EQ(file.tensors.at("b").item<float>(), 3.140625F);
}

TEST(Safetensors, RefusesHeadersThatDoNotFitTheData) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"a":{"dtype":"F32","shape":[1000000000000],"data_offsets":[0,4]}})", "needs 4000000000000 bytes"},
      {R"({"a":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,4]}})", "bad shape"},
      {R"({"a":{"dtype":"F32","shape":[1000000000000],"data_offsets":[0,4000000000000]}})", "cut short"},
      {R"({"a":{"dtype":"F32","shape":[],"data_offsets":[0,4]},"b":{"dtype":"F32","shape":[],"data_offsets":[0,4]}})",
       "overlap"},
      {R"({"a":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}})", "unsupported type \"U8\""},
      {"{}", "bytes after"}};
  for (const auto& test : cases) {
    expect_error([&] { parse_safetensors(safetensors_bytes(test.first, "1234"), "t"); }, {test.second});
  }
}

}  // namespace
}  // namespace gyre::testing
