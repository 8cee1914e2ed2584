#include "tuner/search/space_file/space_file_command.h"

#include <algorithm>
#include <cstdio>
#include <limits>
#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "core/base/descriptor.h"
#include "core/base/fail.h"
#include "core/base/printable.h"
#include "tuner/search/space_file/space_file.h"

namespace warptune::strategy {
namespace {

struct FileSearch {
  int trials = 0;
  int failed = 0;
  std::optional<Point> best;
};

FileSearch search_file(const SpaceFile& file, Strategy strategy, uint64_t seed, int trials) {
  const std::unique_ptr<Optimizer> optimizer = make_optimizer(strategy, file.space, seed);
  FileSearch outcome;
  for (; outcome.trials < trials; ++outcome.trials) {
    const std::optional<Point> point = optimizer->ask();
    if (!point) break;
    const std::optional<double> time = file.time_ms.at(*point);
    optimizer->tell(*point, time);
    if (!time) {
      ++outcome.failed;
    } else if (!outcome.best || time < file.time_ms.at(*outcome.best)) {
      outcome.best = point;
    }
  }
  return outcome;
}

/// Rounds away the error in the last bit, which would print as 553.5999999999999.
double microseconds(double milliseconds) { return std::stod(fmt::format("{:.15g}", milliseconds * 1e3)); }

double optimum_of(const SpaceFile& file) {
  double least = std::numeric_limits<double>::infinity();
  for (const auto& [point, time] : file.time_ms) least = std::min(least, time.value_or(least));
  return least;
}

void search_and_print(std::span<char* const> arguments) {
  std::map<std::string, std::string> given;
  for (const std::string word : arguments) given[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  if (!given.contains("file")) fail(Code::kInvalidArgument, "run `warptune tune --space-file FILE` instead");
  const std::string name = given["strategy"].empty() ? "guided" : given["strategy"];
  const uint64_t seed = std::stoull(given["seed"]);
  const SpaceFile file = read_space_file(given["file"]);
  const FileSearch outcome = search_file(file, parse_strategy(name), seed, std::stoi(given["trials"]));
  if (!outcome.best)
    fail(Code::kFailedPrecondition, "every configuration that was tried failed, {} in all", outcome.trials);

  const double time_us = microseconds(*file.time_ms.at(*outcome.best));
  const double optimum_us = microseconds(optimum_of(file));
  if (given["format"] == "json") {
    const nlohmann::ordered_json object{{"time_us", time_us},       {"config", file.config_of(*outcome.best)},
                                        {"trials", outcome.trials}, {"failed", outcome.failed},
                                        {"strategy", name},         {"seed", seed},
                                        {"optimum_us", optimum_us}, {"configurations", file.time_ms.size()}};
    fmt::print("{}\n", printable(object.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace)));
  } else {
    fmt::print("time    {} us, {:.3f} of the optimum's speed\nconfig  {}\ntried   {} of {}, of which {} failed\n",
               time_us, optimum_us / time_us, printable(file.config_of(*outcome.best)), outcome.trials,
               file.time_ms.size(), outcome.failed);
  }
  if (std::fflush(stdout) != 0) fail(Code::kInternal, "cannot write the output: {}", error_text());
}

}  // namespace

int run_space_file_command(std::span<char* const> arguments) {
  try {
    search_and_print(arguments);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "warptune: {}\n", printable(error.what()));
    const auto* known = dynamic_cast<const Error*>(&error);
    return known != nullptr && known->code() == Code::kInvalidArgument ? 2 : 1;
  }
}

}  // namespace warptune::strategy
