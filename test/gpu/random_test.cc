// Random sizes, types, strides, offsets and epilogues, over random configurations.
// WARPTUNE_TEST_SEED and WARPTUNE_TEST_PROBLEMS choose other and more problems.
#include <fmt/core.h>

#include <random>

#include "kernels/catalog/family.h"
#include "kernels/support/environment.h"
#include "test/gpu/gpu_test.h"

namespace warptune::tuner {
namespace {

class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(engine_() % limit); }
  bool one_in(int count) { return below(count) == 0; }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

 private:
  std::mt19937_64 engine_;
};

std::string random_formula(Dice& dice, int depth) {
  if (depth == 0) {
    return dice.pick<const char*>(
        {"acc", "acc", "bias[j]", "row[i]", "c", "t[j,i]", "s[]", "alpha", "i", "j", "3", "0.3"});
  }
  const std::string x = random_formula(dice, depth - 1), y = random_formula(dice, static_cast<int>(dice.below(depth)));
  const char* operation =
      dice.pick<const char*>({"+", "-", "*", "+", "*", "/", "//", "%", "<", ">=", "==", "and", "or"});
  const char* function = dice.pick<const char*>({"abs", "floor", "exp", "log", "sqrt", "rsqrt", "tanh", "sin", "cos",
                                                 "erf", "sigmoid", "relu", "gelu", "gelu_tanh", "silu", "-", "not "});
  return dice.pick({fmt::format("({} {} {})", x, operation, y), fmt::format("({} {} {})", y, operation, x),
                    fmt::format("({}({}))", function, x), fmt::format("({}({} / 16))", function, x),
                    fmt::format("{}({}, {})", dice.one_in(2) ? "min" : "max", x, y),
                    dice.pick({fmt::format("where(j <= i, {}, {})", x, y), fmt::format("clamp({}, -2, 5)", x),
                               fmt::format("({} ** 2)", x), fmt::format("(abs({}) ** 0.7)", x)})});
}

/// The keys for a tensor of `rows` by `columns`: dense, padded, transposed, strided or broadcast.
std::string random_layout(Dice& dice, const char* name, int64_t batch, int64_t rows, int64_t columns, bool tidy) {
  const bool by_column = dice.one_in(name[0] == 'd' ? 4 : 2), may_repeat = name[0] != 'd';
  const int64_t step = !tidy && dice.one_in(6) ? 2 : 1, length = (by_column ? rows : columns) * step;
  const int64_t pitch = tidy ? (length + 15) / 16 * 16 + 16 * dice.below(2) : length + dice.below(3);
  const int64_t outer = may_repeat && !tidy && dice.one_in(12) ? 0 : pitch;
  const int64_t batch_stride = may_repeat && dice.one_in(4) ? 0 : pitch * (by_column ? columns : rows);
  return fmt::format(" {0}.strides={1}{2}x{3} {0}.offset={4}", name, batch > 0 ? fmt::format("{}x", batch_stride) : "",
                     by_column ? step : outer, by_column ? outer : step, tidy ? 0 : dice.below(4));
}

std::string random_problem(Dice& dice) {
  const auto size = [&] {
    const int64_t any = 1 + dice.below(dice.pick({4, 40, 300, 300, 1200, 3000}));
    return dice.one_in(2) ? (any + 7) / 8 * 8 : any;
  };
  const int64_t m = size(), n = size(), k = size(), batch = dice.one_in(4) ? 1 + dice.below(6) : 0;
  const std::string type = dice.pick<const char*>(
      {"bf16", "bf16", "f16", "f16", "e4m3", "e5m2 a.dtype=e4m3", "i8", "f32 math=tf32", "f32", "f64"});
  std::string line = fmt::format("gemm m={} n={} k={} dtype={}", m, n, k, type);
  if (batch > 0) line += fmt::format(" batch={}", batch);
  if (type[0] == 'e' || type[0] == 'i' || dice.one_in(4)) {
    line +=
        fmt::format(" d.dtype={}",
                    dice.pick<const char*>({"bf16", "f16", "f32", "f32", "f64", "e4m3", "e5m2", "i8", "i32", "i64"}));
  }
  line +=
      random_layout(dice, "a", batch, m, k, !dice.one_in(4)) + random_layout(dice, "b", batch, k, n, !dice.one_in(4));
  line += random_layout(dice, "d", batch, m, n, !dice.one_in(3));
  if (dice.one_in(3)) return line;

  const std::string formula = random_formula(dice, static_cast<int>(dice.below(4)));
  line += fmt::format(" epilogue=\"acc / 4 + {}\"", formula);
  if (formula.find("bias") != std::string::npos && dice.one_in(2)) {
    line += fmt::format(" bias.dtype={} bias.offset={}", dice.pick<const char*>({"f32", "i8", "i32", "e4m3"}),
                        dice.below(2));
  }
  return line;
}

/// Any legal configuration, however slow, with random steps along its knobs. Empty if the family has none.
std::optional<v1::Candidate> random_candidate(Dice& dice, const kernels::Family& family, const v1::Problem& problem,
                                              const v1::Device& device) {
  const kernels::Values facts = family.facts(problem, device);
  kernels::Values pinned;
  if (!family.space.allows(facts, pinned)) return std::nullopt;
  for (const kernels::Space::Parameter& parameter : family.space.parameters()) {
    const std::string name(parameter.name);
    std::vector<int64_t> values = parameter.values;
    while (!pinned.contains(name) && !values.empty()) {  // A knob whose steps do not fit keeps its default.
      const auto value = values.begin() + dice.below(std::ssize(values));
      pinned[name] = *value;
      values.erase(value);
      if (!family.space.allows(facts, pinned)) pinned.erase(name);
    }
  }
  std::optional<v1::Candidate> found;
  family.space.walk(facts, pinned, kernels::Space::Reach::kLegal,
                    [&](const kernels::Point& point) { found = kernels::candidate_at(family, point); });
  return found;
}

using RandomTest = GpuTest;

TEST_F(RandomTest, EveryConfigurationIsRight) {
  const auto setting = [](const char* name, int otherwise) {
    return environment_variable(name).empty() ? otherwise : std::stoi(environment_variable(name));
  };
  Dice dice(setting("WARPTUNE_TEST_SEED", 1));
  std::vector<std::pair<v1::Problem, std::vector<v1::Candidate>>> cases;
  for (int left = setting("WARPTUNE_TEST_PROBLEMS", 60); left > 0; --left) {
    auto& [problem, candidates] = cases.emplace_back(parse_problem(random_problem(dice)), std::vector<v1::Candidate>());
    candidates = kernels::diverse_candidates(problem, device(), 1, 1);
    for (const kernels::Family& family : kernels::families()) {
      for (int n = family.name == "portable_gemm" ? 1 : 2; n > 0; --n) {
        if (auto candidate = random_candidate(dice, family, problem, device())) candidates.push_back(*candidate);
      }
    }
    for (const v1::Candidate& candidate : candidates) compile_ahead(kernels::make_plan(problem, device(), candidate));
  }

  for (const auto& [problem, candidates] : cases) {
    bench().open(problem);
    for (const v1::Candidate& candidate : candidates) {
      EXPECT_EQ(fault_of(entrant_from(candidate, kernels::make_plan(problem, device(), candidate))), "")
          << problem.text() << "\n"
          << identity_of(candidate);
    }
  }
}

}  // namespace
}  // namespace warptune::tuner
