// Kernels that are wrong about their strides, their integers or their types, against expressions and functions.
#pragma once

#include <fmt/core.h>

#include <cstring>
#include <nlohmann/json.hpp>

#include "core/base/files.h"
#include "test/unsound/searching.h"

namespace warptune::tuner {

/// Stands for a Python function that takes x and count.
inline void double_rows(const std::filesystem::path& folder) {
  const auto question = nlohmann::json::parse(read_file(folder / "question.json").value_or(""));
  const auto answer_as = [&]<class Element>(Element zero) {
    std::string bytes = read_file(folder / "x").value_or("");
    for (size_t at = 0; at < bytes.size(); at += sizeof zero) {
      Element value = zero;
      std::memcpy(&value, &bytes[at], sizeof value);
      value = at / sizeof value / 16 < question["values"]["count"] ? 2 * value : zero;
      std::memcpy(&bytes[at], &value, sizeof value);
    }
    const auto header = fmt::format("{{'descr': '<f{}', 'fortran_order': False, 'shape': (16, 16), }}\n", sizeof zero);
    std::ofstream(folder / "y.npy") << "\x93NUMPY\x01" << '\0' << static_cast<char>(header.size()) << '\0' << header
                                    << bytes;
  };
  question["tensors"]["x"]["type"] == "f32" ? answer_as(0.0F) : answer_as(0.0);
  std::ofstream(folder / "taken.txt") << "x count";
}

inline Findings search_rows(bool by_function, const std::string& parameters) {
  const std::string keys =
      fmt::format(R"(
      kernel = "rows"
      grid = 1
      block = 256
      {}
      arguments = [
        {{ name = "to", fields = [{{ name = "y", type = "T", shape = [16, 16], strides = [20, 1], {} }},
                                  {{ name = "y_stride", type = "i32", value = 20 }}] }},
        {{ name = "from", fields = [{{ name = "x", type = "T", shape = [16, 16], strides = [24, 1] }},
                                    {{ name = "x_stride", type = "i32", value = 24 }}] }},
        {{ name = "count", type = "i32", value = 8, range = [0, 16] }},
      ]
      parameters = {{ {} }})",
                  by_function ? "reference = 'check.py:double_rows'" : "",
                  by_function ? "access = 'out'" : "reference = '(i < count) * 2 * x'", parameters);
  return search_spec("rows.cu", keys, {}, double_rows);
}

TEST_F(UnsoundTest, StridesAndBothEndsOfAnIntegersRangeAreChecked) {
  for (const bool by_function : {false, true}) {
    Findings found = search_rows(by_function, "FLAW = [1, 2, 3, 4, 5, 6, 0], T = ['float']");
    EXPECT_EQ(found.winner, "FLAW=0,T=float") << by_function;
    for (const auto& [flaw, reason] : std::map<int, const char*>{{1, "elements"},
                                                                 {2, "wrote outside the elements of y"},
                                                                 {3, "count=0"},
                                                                 {4, "count=0"},
                                                                 {5, "count=16"},
                                                                 {6, "elements are wrong"}})
      EXPECT_THAT(found.reasons[fmt::format("FLAW={},T=float", flaw)], HasSubstr(reason)) << by_function;
  }
}

TEST_F(UnsoundTest, EachTypeIsCheckedOnItsOwnTensors) {
  for (const bool by_function : {false, true}) {
    const Findings found = search_rows(by_function, "FLAW = [0, 7], T = ['double', 'float']");
    EXPECT_EQ(found.winner, "FLAW=7,T=float") << by_function;
    EXPECT_THAT(found.reasons, testing::ElementsAre(testing::Pair("FLAW=7,T=double", HasSubstr("elements are wrong"))));
  }
}

}  // namespace warptune::tuner
