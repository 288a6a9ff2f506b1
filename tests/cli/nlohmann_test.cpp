#include "gyre/core/nlohmann.hpp"

#include "cli/commands_fixture.hpp"
#include "gyre/gyre.hpp"

namespace gyre::testing {
namespace {

template <class Nlohmann>
class NlohmannJson : public ::testing::Test {};
using NlohmannTypes = ::testing::Types<nlohmann::json, nlohmann::ordered_json>;
TYPED_TEST_SUITE(NlohmannJson, NlohmannTypes, );

std::string dump_of(const Json& json) { return json.dump(); }

TYPED_TEST(NlohmannJson, ConvertsAsTheTextWouldBothWays) {
  for (const char* text : {"null", "true", "-7", "9007199254740993", "0.1", "2.0", R"("é\u0000x")", "[]", "{}", "[[]]",
                           R"([["key", 1]])", R"({"a": [1, 2.5, null], "b": {"c": false}})"}) {
    const auto theirs = TypeParam::parse(text);
    const Json ours = theirs;
    EXPECT_EQ(ours.kind(), Json::parse(text).kind()) << text;
    EXPECT_EQ(dump_of(theirs), Json::parse(text).dump());
    const TypeParam back = ours;
    EXPECT_EQ(back.dump(), theirs.dump());
  }
  EXPECT_EQ(dump_of(TypeParam(UINT64_MAX)), Json::parse("18446744073709551615").dump());
}

TYPED_TEST(NlohmannJson, PassesAsOptionsAndInsideThem) {
  const TypeParam settings = {{"size", 3}};
  const auto size_in = [](const Options& options) { return options.get("size", 0, ""); };
  EXPECT_EQ(size_in(Options(settings)), 3);
  EXPECT_EQ(size_in(Options{settings}), 3);
  EXPECT_EQ(size_in(Options(settings, "file.json")), 3);
  EXPECT_EQ(size_in({{"size", settings["size"]}}), 3);
  Json json;
  json = settings;
  json["again"] = settings;
  EXPECT_EQ(json.dump(), R"({"size": 3, "again": {"size": 3}})");
}

TYPED_TEST(NlohmannJson, RefusesWhatJsonCannotHold) {
  const auto nested = [](std::size_t depth) { return TypeParam::parse(std::string(depth, '[').append(depth, ']')); };
  EXPECT_NO_THROW(dump_of(nested(Json::max_depth)));
  EXPECT_THROW(dump_of(nested(Json::max_depth + 1)), InputError);
  EXPECT_THROW(dump_of(TypeParam::binary({1, 2})), InputError);
  EXPECT_THROW(dump_of(TypeParam::parse("{", nullptr, /*allow_exceptions=*/false)), InputError);
}

TEST(NlohmannOrderedJson, KeepsTheOrderOfKeys) {
  const Json ours = nlohmann::ordered_json::parse(R"({"z": 1, "a": 2})");
  EXPECT_EQ(ours.keys(), (std::vector<std::string>{"z", "a"}));
  EXPECT_EQ(nlohmann::ordered_json(ours).dump(), R"({"z":1,"a":2})");
}

TEST_F(Commands, TheManualsNlohmannExampleRuns) {
  follow_the_readme();
#include "nlohmann_example.inc"
  EXPECT_EQ(size, 16);
  EXPECT_EQ(filled["bidirectional"], true);
  EXPECT_EQ(filled["layers"], 1);
}

}  // namespace
}  // namespace gyre::testing
