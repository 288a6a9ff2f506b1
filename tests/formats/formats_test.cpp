// The files in v1/ and v2/ are a promise. If a test here fails, mend the code, and leave those files as they are.
#include <algorithm>
#include <set>

#include "cli/commands_fixture.hpp"
#include "core/graph/op.hpp"
#include "gyre/model/model.hpp"
#include "io/safetensors.hpp"
#include "model/file/graph_json.hpp"
#include "train/run_folder/checkpoint.hpp"

namespace gyre::testing {
namespace {

namespace fs = std::filesystem;

/// A later build may say more, and round otherwise.
void expect_holds(const Json& got, const Json& wanted, const std::string& place) {
  if (wanted.is_number() && got.is_number()) {
    EXPECT_NEAR(got.as_number(), wanted.as_number(), 1e-4 * (0.1 + std::abs(wanted.as_number()))) << place;
  } else if (wanted.is_object()) {
    for (const std::string& key : wanted.keys()) expect_holds(got.at(key), wanted.at(key), place + " " + key);
  } else if (wanted.is_array()) {
    ASSERT_EQ(got.items().size(), wanted.items().size()) << place;
    for (std::size_t i = 0; i < got.items().size(); ++i) expect_holds(got.items()[i], wanted.items()[i], place);
  } else {
    EXPECT_EQ(got.dump(), wanted.dump()) << place;
  }
}

void collect_ops(const Json& nodes, std::set<std::string>& names) {
  for (const Json& node : nodes.items()) {
    names.insert(node.at("op").as_string());
    if (const Json* body = node.find("body")) collect_ops(*body, names);
  }
}

/// Runs in a copy of the fixtures.
class Version1 : public Commands {
 protected:
  explicit Version1(const char* folder = "v1") {
    fs::copy(fs::path(std::getenv("GYRE_SOURCE_DIR")) / "tests/formats" / folder, ".", fs::copy_options::recursive);
    for (const fs::directory_entry& entry : fs::directory_iterator(".")) {
      if (entry.path().extension() == ".safetensors") models.push_back(entry.path().string());
    }
  }

  void edit(const std::string& path, const std::string& key, const std::string& from, const std::string& to) {
    TensorFile file = read_safetensors(path);
    file.metadata.at(key).replace(file.metadata.at(key).find(from), from.size(), to);
    write_safetensors(path, file);
  }

  void expect_results_as_recorded() {
    const std::vector<std::string> cases = lines(read_file("expected.jsonl"));
    ASSERT_FALSE(cases.empty());
    for (const std::string& line : cases) {
      const Json wanted = Json::parse(line);
      const std::string& command = wanted.at("run").as_string();
      succeed(command + " --threads 1");
      Json got = Json::array();
      for (const std::string& text : lines(wanted.find("in") != nullptr ? read_file(wanted.at("in").as_string()) : out))
        got.push_back(command.starts_with("generate") ? Json(text) : Json::parse(text));
      expect_holds(got, wanted.at("gives"), command);
    }
  }

  std::vector<std::string> models;
  const std::string checkpoint = "sgd/checkpoint.safetensors";
  const std::string resume = "train sgd.json --out sgd --resume --threads 1";
};

/// It adds int8 to models.
class Version2 : public Version1 {
 protected:
  Version2() : Version1("v2") {}
};

TEST_F(Version1, ModelsPredictAndCheckpointsResumeAsTheyDid) { expect_results_as_recorded(); }

TEST_F(Version2, ModelsPredictAsTheyDid) { expect_results_as_recorded(); }

TEST_F(Version1, ModelsExportAndStream) {
  for (const std::string& model : models) succeed("export " + model + " --format onnx -o out.onnx");
  for (const std::string model : {"text", "table", "amp", "imported"})
    succeed("export " + model + ".safetensors --format c -o out.c");
  succeed("export speech.safetensors --format c -o out.c --steps 6");
  succeed("export imported.safetensors --format rtneural -o out.json");

  const Json whole = Json::parse(succeed("predict text.safetensors start.txt --threads 1")).at("output");
  const Model model = Model::load("text.safetensors");
  const std::vector<std::string>& tokens = model.signature().inputs[0].labels;
  Stream stream = model.stream();
  std::vector<float> output(stream.output_size());
  for (const char* token : {"a", " ", "b", "a"})
    stream.step(std::vector{static_cast<float>(std::ranges::find(tokens, token) - tokens.begin())}, output);
  expect_holds(output, whole.items().back(), "the stream");
}

TEST_F(Version1, EveryOpThatCanBeSavedIsInAFixtureAndInTheManual) {
  std::set<std::string> used;
  for (const std::string& model : models) collect_ops(read_safetensors(model).json_at("graph").at("nodes"), used);
  const std::string page = source_file("docs/formats.md");
  for (const Op* op : all_ops()) {
    const std::string name(op->name);
    EXPECT_EQ(used.contains(name), can_be_saved(*op)) << name << ": add a model that uses it to v1/";
    EXPECT_EQ(page.find('`' + name + '`') != std::string::npos, can_be_saved(*op)) << name;
  }
}

TEST_F(Version1, DamageToAnyByteIsNoticed) {
  const auto expect_noticed = [](std::string bytes, const auto& parse) {
    parse(bytes);
    for (std::size_t i = 0; i < bytes.size(); ++i) {
      // A tab for a space leaves the header's meaning as it was.
      const char before = std::exchange(bytes[i], bytes[i] == ' ' ? '\t' : static_cast<char>(bytes[i] ^ (1 << i % 8)));
      EXPECT_THROW(parse(bytes), InputError) << "byte " << i;
      bytes[i] = before;
    }
    EXPECT_THROW(parse(bytes + ' '), InputError);
    EXPECT_THROW(parse(bytes.substr(0, bytes.size() - 1)), InputError);
  };
  expect_noticed(read_file("imported.safetensors"),
                 [](const std::string& bytes) { Model::from_bytes(std::as_bytes(std::span(bytes))); });
  expect_noticed(read_file("adagrad/checkpoint.safetensors"),
                 [](const std::string& bytes) { parse_checkpoint(bytes, "file"); });

  write_safetensors("bare.safetensors", read_safetensors("text.safetensors"), Checksum::omit);
  expect_refusal("predict bare.safetensors start.txt", "no checksum");
  expect_refusal("predict " + checkpoint + " start.txt", "is a checkpoint");
}

TEST_F(Version1, ANewerVersionIsNotTakenForDamage) {
  edit(checkpoint, checkpoint_version_key, "1", "2");
  expect_refusal(resume,
                 checkpoint + ": its format is version 2, and this Gyre reads up to version 1; use a newer Gyre\n");
  const std::string newer = "its format is version 3, and this Gyre reads up to version 2; use a newer Gyre";
  edit("text.safetensors", model_version_key, "1", "3");
  expect_refusal("predict text.safetensors start.txt", "text.safetensors: " + newer + "\n");
  expect_refusal("check sgd.json --set train.init=text.safetensors", newer);

  std::string bytes = read_file("text.safetensors");
  write_file("text.safetensors", bytes.replace(bytes.find("F32"), 3, "Q32"));
  expect_refusal("predict text.safetensors start.txt", newer + ". Its checksum does not match");
}

TEST_F(Version1, ACheckpointMayLackAnOptionButNotItsState) {
  // As if the option came after the build that wrote it.
  edit(checkpoint, "config", R"("peepholes": false, )", "");
  const TensorFile whole = read_safetensors(checkpoint);
  expect_refusal(resume + " --set model.lstm.peepholes=true", "peepholes changed from false to true");

  TensorFile part = whole;
  ASSERT_EQ(part.tensors.erase("carried/lstm.carried_c_l0.training"), 1);
  write_safetensors(checkpoint, part);
  expect_refusal(resume, "lacks the carried state lstm.carried_c_l0");

  write_safetensors(checkpoint, whole);
  succeed(resume);
  expect_refusal("train sgd.json --out other --set model.lstm.name=best/lstm", "Give its layer another name");
}

TEST_F(Version1, OnlyTheRunFolderKnowsWhereTheDataIs) {
  fs::create_directory("data");
  fs::rename("story.txt", "data/story.txt");
  succeed(resume + " --data-dir data");
  for (const char* file : {"sgd/model.safetensors", "sgd/checkpoint.safetensors", "sgd/report.html"})
    EXPECT_EQ(read_file(file).find(fs::path(scratch.folder()).filename().string()), std::string::npos) << file;
  const std::string scores = succeed("eval sgd/model.safetensors --threads 1");
  fs::copy("sgd/model.safetensors", "alone.safetensors");
  expect_refusal("eval alone.safetensors", "--data-dir");
  EXPECT_EQ(succeed("eval alone.safetensors --data-dir data --threads 1"), scores);
}

}  // namespace
}  // namespace gyre::testing
