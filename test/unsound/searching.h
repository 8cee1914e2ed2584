// Searches a kernel of this folder. Whoever includes this first defines the fixture UnsoundTest, with static bench(),
// compiler() and artifacts().
#pragma once

#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "core/spec/files/making_cases.h"
#include "kernels/catalog/catalog.h"
#include "test/scratch_folder.h"
#include "tuner/search/search.h"

namespace warptune::tuner {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;

/// What a search found: the winner's configuration, and why each other failed.
struct Findings {
  v1::Result result;
  std::string winner;
  std::map<std::string, std::string> reasons;
  std::string common_failure;
};

/// `source` is a file of this folder, and `keys` the rest of the spec.
inline Findings search_spec(const std::string& source, const std::string& keys, const SearchOptions& more = {},
                            const spec::Answerer& answer = {}) {
  const test::ScratchFolder folder;
  // A comment of its own gives the search its own copy of the kernel's state.
  std::ofstream(folder / source) << std::ifstream("test/unsound/" + source).rdbuf() << "// " << folder.path() << '\n';
  std::ofstream(folder / "kernel.toml") << "source = '" << source << "'\n" << keys;
  std::ofstream(folder / "check.py") << "# `answer` stands for it.\n";
  spec::Spec spec = spec::read_spec(folder / "kernel.toml");
  v1::Problem problem = spec::problems_of(spec, "").at(0);
  spec::add_cases(spec, problem, answer);
  for (const auto& [key, bytes] : spec.artifacts) UnsoundTest::artifacts().put(bytes);

  SearchOptions options = more;
  options.budget = std::chrono::minutes(5);
  options.strategy = Strategy::kExhaustive;
  options.longest_audit = std::chrono::minutes(1);
  if (problem.custom().has_computes())
    options.rival = kernels::complete(problem.custom().computes(), UnsoundTest::bench().device(), "", "");
  const SearchOutcome outcome = search(problem, options, UnsoundTest::bench(), UnsoundTest::compiler());
  Findings findings{outcome.result, outcome.result.own().candidate().config(), {}, outcome.common_failure};
  for (const v1::Trial& trial : outcome.trials) {
    if (trial.has_failure()) findings.reasons[trial.candidate().config()] = trial.failure().reason();
  }
  return findings;
}

}  // namespace warptune::tuner
