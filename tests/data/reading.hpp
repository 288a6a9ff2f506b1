#pragma once

#include <gtest/gtest.h>

#include <algorithm>

#include "data/readers.hpp"
#include "support/scratch.hpp"

namespace gyre::testing {

using Strings = std::vector<std::string>;

/// Loads data from a folder of its own.
class Reading : public ::testing::Test {
 protected:
  Reading() {
    context.data_dir = scratch.folder();
    context.warn = [this](const std::string& text) { warnings += text + '\n'; };
  }

  const Dataset& load(const std::string& type, const std::string& keys) {
    const Options options(Json::parse("{" + keys + "}"), "c.json", "data");
    const std::vector<ReaderType> types = builtin_readers();
    reader = std::ranges::find(types, type, &ReaderType::name)->make(options);
    options.finish();
    context.fitted = nullptr;
    data = reader->load(context);
    context.fitted = &data.signature;
    return data;
  }

  void expect_refusal(const std::string& type, const std::string& keys, const std::string& words) {
    try {
      load(type, keys);
      ADD_FAILURE() << "accepted " << keys;
    } catch (const InputError& error) {
      EXPECT_NE(std::string(error.what()).find(words), std::string::npos) << error.what();
    }
  }

  Scratch scratch;
  DataContext context;
  std::unique_ptr<Reader> reader;
  Dataset data;
  std::string warnings;
};

}  // namespace gyre::testing
