// What docs/limits.md promises.
#include <sndfile.h>

#include "cli/commands_fixture.hpp"
#include "io/json_size.hpp"
#include "io/safetensors.hpp"
#include "numpy/numpy.hpp"

namespace gyre::testing {
namespace {

std::string repeated(const std::string& text, int count) {
  std::string all;
  for (int i = 0; i < count; ++i) all += text;
  return all;
}

class Limits : public Commands {
 protected:
  void expect_refused(const std::string& data, const std::string& layers, const std::string& words) {
    scratch.write("job.json", R"({"loss": "mse", "data": {)" + data + R"(}, "model": [)" + layers + R"("dense"]})");
    expect_refusal("check job.json", words);
  }

  void expect_model_refused(const std::string& layers, const std::string& words) {
    expect_refused(R"("type": "adding", "train_examples": 1, "steps": 2)", layers, words);
  }
};

TEST_F(Limits, OnTheSizeOfAModel) {
  expect_model_refused(R"({"type": "lstm", "size": 1000000000},)", "at most 65536");
  expect_model_refused(R"({"type": "lstm", "size": 2, "layers": 1000000000},)", "at most 256");
  expect_model_refused(R"({"type": "lstm", "size": 2048, "layers": 256},)", "2^31 parameters");
  expect_model_refused(R"({"type": "cell", "size": 2, "layers": 256, "step": "h = x)" + repeated(" + h", 999) + "\"},",
                       "100000 operations");
  expect_model_refused(repeated(R"({"type": "chain", "layers": [)" + repeated(R"("tanh",)", 50) + R"("tanh"]},)", 50),
                       "2500 layers");
  const std::string many_times = R"({"type": "repeat", "times": 60, "layers": [)";
  expect_model_refused(repeated(many_times, 20) + R"("tanh")" + repeated("]}", 20) + ",", "2500 layers");
  expect_model_refused(repeated(many_times + R"("tanh"]},)", 50), "2500 layers");
  expect_model_refused(R"({"type": "mlstm", "size": 65536, "heads": 1},)", "model[0]: the state \"C\"");
  std::string doubled = R"("type": "identity")";
  for (int i = 0; i < 20; ++i)
    doubled = R"("type": "chain", "layers": [{"name": "a", )" + doubled + R"(}, {"type": "shared", "layer": "a"}])";
  expect_model_refused("{" + doubled + "},", "the model is past the limit");
}

TEST_F(Limits, OnTheSizeAndNestingOfText) {
  expect_model_refused(repeated("[", 100), "more than 64 levels");
  expect_model_refused(repeated("0,", 200'000), "200000 values");
  expect_model_refused(R"({"type": "cell", "size": 2, "step": "h = )" + repeated("(", 100) + "\"},",
                       "more than 64 deep");
  scratch.write("large.json", "[" + repeated(repeated("0,", 1000), 4000) + "0]");
  expect_refusal("import large.json -o model.safetensors", "4000000 values");

  const std::string five = "/* , \" */ [\"\\\",[\", // ,{\n {\"a\": 1}, 2]";
  EXPECT_EQ(parse_json_within({5, 1}, five, "text"), Json::parse(five));
  EXPECT_THROW(parse_json_within({4, 1}, five, "text"), InputError);
  EXPECT_THROW(parse_json_within({5, 0}, five, "text"), InputError);
}

TEST_F(Limits, OnWhatAHeaderClaims) {
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (1000000, 1000000)}";
  scratch.write("x.npy", std::string("\x93NUMPY\1\0", 8) + static_cast<char>(header.size()) + '\0' + header);
  expect_refused(R"("type": "numpy", "train": "x.npy")", "", "does not fit the 0 bytes");

  write_npz("arrays.npz", {{"x", Tensor::zeros(float32, {2, 2})}});
  std::string archive = scratch.read("arrays.npz");
  const std::size_t top_byte_of_size = archive.rfind("PK\1\2") + 27;
  for (const auto& [byte, words] : {std::pair{'\x0F', "is damaged"}, std::pair{'\x7F', "more than 200 times"}}) {
    archive[top_byte_of_size] = byte;
    scratch.write("arrays.npz", archive);
    expect_refused(R"("type": "numpy", "train": "arrays.npz")", "", words);
  }

  scratch.write("images", std::string("\0\0\10\3", 4) + repeated("\x7F", 12));
  expect_refused(R"("type": "idx", "train": "images")", "", "do not hold the shape");

  const std::string tensors =
      R"({"a": {"dtype": "F32", "shape": [1000000000000], "data_offsets": [0, 4000000000000]}})";
  scratch.write("model", static_cast<char>(tensors.size()) + std::string(7, '\0') + tensors);
  expect_refusal("generate model", "cut short");
  expect_refusal("generate /dev/zero", "it has no header");
}

TEST_F(Limits, OnWhatDataGrowsTo) {
  scratch.write("uneven.ts", "@classLabel true\n@data\n1" + repeated(",1", 6000) + repeated(":1", 6000) + ":a\n");
  expect_refused(R"("type": "ts", "train": "uneven.ts")", "", "uneven.ts:3: the channels differ so much");

  scratch.write("table.csv", "a,b\n1,2\n2,1\n3,3\n");
  expect_refused(R"("type": "csv", "train": "table.csv", "targets": ["a", "b"], "steps": 1, "horizon": 600000)", "",
                 "data.horizon: times the number of targets");

  SF_INFO format{.samplerate = 8000, .channels = 1, .format = SF_FORMAT_FLAC | SF_FORMAT_PCM_16};
  SNDFILE* file = sf_open("silence.flac", SFM_WRITE, &format);
  const std::vector<short> silence(1 << 20);
  for (int i = 0; i < 33; ++i) sf_write_short(file, silence.data(), std::ssize(silence));
  sf_close(file);
  expect_refused(R"("type": "audio_pair", "train": {"input": "silence.flac", "target": "silence.flac"})", "",
                 "samples for each of its bytes");
}

TEST_F(Limits, AModelFileWhoseConfigNamesAnotherTypeOfDataIsRefused) {
  scratch.write("rows.jsonl", R"({"input": [[1, 2]], "target": [[1]]})");
  train(
      R"({"data": {"type": "jsonl", "train": "rows.jsonl"}, "model": "dense", "loss": "mse", "train": {"epochs": 0}})");
  scratch.write("words.txt", "some words\nand more words\n");
  for (const auto& [data, words] : {std::pair{Json::object(), "is not what its type of data gives"},
                                    std::pair{Json{{"characters", 3}}, "no input for"}}) {
    TensorFile file = read_safetensors("run/model.safetensors");
    Json config = Json::parse(file.metadata["config"]);
    config["data"] = data;
    config["data"]["type"] = "tagged";
    config["data"]["train"] = "words.txt";
    file.metadata["config"] = config.dump();
    write_safetensors("edited.safetensors", file);
    expect_refusal("predict edited.safetensors words.txt", words);
  }
}

}  // namespace
}  // namespace gyre::testing
