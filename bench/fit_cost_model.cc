// Fits the constants of the Hopper main loop's cost model to recorded searches, and reports what a refit would gain.
// It needs no GPU. kernels/README.md explains the output.
#include <CLI/CLI.hpp>
#include <Eigen/Core>
#include <cmath>
#include <map>
#include <unsupported/Eigen/LevenbergMarquardt>

#include "core/base/fail.h"
#include "core/base/files.h"
#include "kernels/catalog/own_families.h"
#include "kernels/mainloop/sm90/cost.h"
#include "kernels/mainloop/sm90/space.h"
#include "tuner/replay/recording.h"
#include "tuner/search/statistics.h"

namespace warptune {
namespace {

using kernels::HopperCostConstants;

#define WARPTUNE_CONSTANT(name) std::pair(#name, &HopperCostConstants::name)
constexpr std::array kConstants = {WARPTUNE_CONSTANT(sustained_clock),
                                   WARPTUNE_CONSTANT(power_throttle),
                                   WARPTUNE_CONSTANT(bytes_per_us_per_gb),
                                   WARPTUNE_CONSTANT(shared_sm_traffic),
                                   WARPTUNE_CONSTANT(exposed_stores),
                                   WARPTUNE_CONSTANT(launch_us),
                                   WARPTUNE_CONSTANT(overlapped_launch_us),
                                   WARPTUNE_CONSTANT(cluster_launch_us),
                                   WARPTUNE_CONSTANT(dynamic_tile_us),
                                   WARPTUNE_CONSTANT(dynamic_tail_us),
                                   WARPTUNE_CONSTANT(wgmma_issue_clocks),
                                   WARPTUNE_CONSTANT(transpose_step_clocks),
                                   WARPTUNE_CONSTANT(transpose_wgmma_clocks),
                                   WARPTUNE_CONSTANT(shared_sm_multiply),
                                   WARPTUNE_CONSTANT(im2col_pixel_clocks),
                                   WARPTUNE_CONSTANT(sm_load_rate),
                                   WARPTUNE_CONSTANT(l2_rate),
                                   WARPTUNE_CONSTANT(load_latency_clocks),
                                   WARPTUNE_CONSTANT(thread_step_clocks),
                                   WARPTUNE_CONSTANT(step_clocks),
                                   WARPTUNE_CONSTANT(slab_clocks),
                                   WARPTUNE_CONSTANT(load_interference_rate),
                                   WARPTUNE_CONSTANT(edge_load_rate),
                                   WARPTUNE_CONSTANT(edge_row_clocks),
                                   WARPTUNE_CONSTANT(absent_row_clocks),
                                   WARPTUNE_CONSTANT(partial_rate),
                                   WARPTUNE_CONSTANT(partial_trip_clocks),
                                   WARPTUNE_CONSTANT(reduction_block_write_rate),
                                   WARPTUNE_CONSTANT(reduction_write_rate),
                                   WARPTUNE_CONSTANT(reduction_read_rate),
                                   WARPTUNE_CONSTANT(reduction_launch_clocks),
                                   WARPTUNE_CONSTANT(reduction_round_clocks),
                                   WARPTUNE_CONSTANT(epilogue_clocks),
                                   WARPTUNE_CONSTANT(scalar_store_clocks),
                                   WARPTUNE_CONSTANT(tma_store_rate),
                                   WARPTUNE_CONSTANT(vector_store_rate),
                                   WARPTUNE_CONSTANT(instructions_per_clock),
                                   WARPTUNE_CONSTANT(operand_registers_per_clock),
                                   WARPTUNE_CONSTANT(one_warpgroup_epilogue),
                                   WARPTUNE_CONSTANT(reload_traffic),
                                   WARPTUNE_CONSTANT(stream_miss_traffic),
                                   WARPTUNE_CONSTANT(split_line_traffic),
                                   WARPTUNE_CONSTANT(memory_bias),
                                   WARPTUNE_CONSTANT(memory_idle_sms),
                                   WARPTUNE_CONSTANT(memory_second_block),
                                   WARPTUNE_CONSTANT(memory_multicasts_smaller),
                                   WARPTUNE_CONSTANT(memory_reads_larger_again),
                                   WARPTUNE_CONSTANT(memory_tall_tile),
                                   WARPTUNE_CONSTANT(memory_one_consumer),
                                   WARPTUNE_CONSTANT(memory_dynamic),
                                   WARPTUNE_CONSTANT(compute_bias),
                                   WARPTUNE_CONSTANT(compute_idle_sms),
                                   WARPTUNE_CONSTANT(compute_stream),
                                   WARPTUNE_CONSTANT(compute_cluster),
                                   WARPTUNE_CONSTANT(few_stages),
                                   WARPTUNE_CONSTANT(large_stages)};
static_assert(kConstants.size() * sizeof(double) == sizeof(HopperCostConstants), "list every constant here");

/// How much a change of a constant by the factor e costs, in the units of a trial's error. It holds the constants that
/// few trials depend on near their present values.
constexpr double kPriorWeight = 1;
/// Regret is reported for the best-predicted trial, and for a shortlist of this many.
constexpr size_t kShortlist = 8;

struct TimedPoint {
  kernels::Point point;
  double measured_us;

  [[nodiscard]] double predicted_us(const HopperCostConstants& constants) const {
    return kernels::predict_hopper_us_with(constants, point);
  }
};

/// The trials of one problem on one device.
using TimedSearch = std::vector<TimedPoint>;

/// The trials that passed, and whose family uses this cost model. Configurations that are not legal are left out.
TimedSearch timed_points(const tuner::RecordedSearch& search, const v1::Device& device) {
  TimedSearch points;
  for (const auto& family : kernels::own_families()) {
    const auto* const model = family.predict_us.target<double (*)(const kernels::Point&)>();
    if (model == nullptr || *model != kernels::predict_hopper_us || family.form != form_of(search.problem)) continue;
    const kernels::Values facts = family.facts(search.problem, device);
    for (const v1::Trial& trial : search.trials) {
      if (trial.candidate().family() != family.name || trial.has_failure()) continue;
      kernels::Values config = kernels::parse_config(trial.candidate().config());
      // A parameter that is newer than the recording was switched off, which is its first value.
      for (const auto& parameter : family.space.parameters()) config.emplace(parameter.name, parameter.values.front());
      const std::vector<double> samples(trial.timing().samples_us().begin(), trial.timing().samples_us().end());
      family.space.walk(facts, config, kernels::Space::Reach::kLegal,
                        [&](const kernels::Point& point) { points.push_back({point, tuner::median_of(samples)}); });
    }
  }
  return points;
}

/// The least-squares problem. Its unknowns are the logarithms of factors on the present constants, so each constant
/// keeps its sign. Its residuals are each trial's log(predicted / measured), followed by the prior.
class LogErrors : public Eigen::DenseFunctor<double> {
 public:
  explicit LogErrors(TimedSearch points)
      : DenseFunctor(kConstants.size(), static_cast<int>(points.size() + kConstants.size())),
        points_(std::move(points)) {}

  static HopperCostConstants constants_at(const Eigen::VectorXd& unknowns) {
    HopperCostConstants constants;
    for (int index = 0; const auto& [name, member] : kConstants) constants.*member *= std::exp(unknowns[index++]);
    return constants;
  }

  int operator()(const Eigen::VectorXd& unknowns, Eigen::VectorXd& residuals) const {
    const HopperCostConstants constants = constants_at(unknowns);
    for (int row = 0; const TimedPoint& point : points_)
      residuals[row++] = std::log(point.predicted_us(constants) / point.measured_us);
    residuals.tail(unknowns.size()) = kPriorWeight * unknowns;
    return 0;
  }

 private:
  TimedSearch points_;
};

HopperCostConstants fit(const std::vector<TimedSearch>& searches) {
  TimedSearch points;
  for (const TimedSearch& search : searches) points.insert(points.end(), search.begin(), search.end());
  // Eigen's finite differences are proportional to each unknown, and its default would lose a small one's in rounding.
  Eigen::NumericalDiff<LogErrors> errors(LogErrors(std::move(points)), 1e-6);
  Eigen::LevenbergMarquardt solver(errors);
  solver.setFtol(1e-3);
  solver.setMaxfev(50 * errors.inputs());
  Eigen::VectorXd unknowns = Eigen::VectorXd::Zero(errors.inputs());
  solver.minimize(unknowns);
  return LogErrors::constants_at(unknowns);
}

/// How well constants predict searches. A search's regret is how much slower the fastest of its best-predicted trials
/// is than the fastest of all its trials.
class FitScore {
 public:
  void add(const std::vector<TimedSearch>& searches, const HopperCostConstants& constants) {
    for (const TimedSearch& search : searches) {
      std::multimap<double, double> measured_by_prediction;
      for (const TimedPoint& point : search) {
        const double predicted_us = point.predicted_us(constants);
        measured_by_prediction.emplace(predicted_us, point.measured_us);
        squared_error_ += std::pow(std::log(predicted_us / point.measured_us), 2);
      }
      std::vector<double> times;
      for (const auto& [predicted_us, measured_us] : measured_by_prediction) times.push_back(measured_us);
      const double fastest = std::ranges::min(times);
      first_regret_ += times.front() / fastest - 1;
      shortlist_regret_ += std::ranges::min(std::span(times).first(std::min(kShortlist, times.size()))) / fastest - 1;
      trials_ += static_cast<double>(times.size());
      ++searches_;
    }
  }

  void print(std::string_view label) const {
    fmt::print("{:<18} {:>8} {:>7} {:>9.2f}% {:>12.2f}% {:>12.2f}%\n", label, searches_, trials_,
               100 * std::sqrt(squared_error_ / trials_), 100 * first_regret_ / searches_,
               100 * shortlist_regret_ / searches_);
  }

 private:
  double searches_ = 0, trials_ = 0;
  double squared_error_ = 0, first_regret_ = 0, shortlist_regret_ = 0;
};

/// Assigns the problems to the folds in turn. All devices' searches of a problem land in the same fold.
std::vector<std::vector<TimedSearch>> read_folds(const std::vector<std::string>& files, size_t count) {
  std::vector<std::vector<TimedSearch>> folds(count);
  std::map<std::string, size_t> problem_numbers;
  for (const std::string& file : files) {
    const tuner::Recording recording = tuner::parse_recording(read_file(file).value(), file);
    for (const tuner::RecordedSearch& search : recording.searches) {
      TimedSearch points = timed_points(search, recording.device);
      if (points.empty()) continue;
      const size_t number = problem_numbers.emplace(search.problem.text(), problem_numbers.size()).first->second;
      folds[number % count].push_back(std::move(points));
    }
  }
  if (problem_numbers.size() < count) {
    fail(Code::kInvalidArgument, "the recordings time the Hopper main loop on {} problems, and {} folds need as many",
         problem_numbers.size(), count);
  }
  return folds;
}

void fit_and_report(const std::vector<std::vector<TimedSearch>>& folds) {
  const auto all_except = [&](const std::vector<TimedSearch>* left_out) {
    std::vector<TimedSearch> searches;
    for (const auto& fold : folds) {
      if (&fold != left_out) searches.insert(searches.end(), fold.begin(), fold.end());
    }
    return searches;
  };
  const std::vector<TimedSearch> all = all_except(nullptr);
  const HopperCostConstants present, refitted = fit(all);
  FitScore before, after, held_out;
  before.add(all, present);
  after.add(all, refitted);
  for (const auto& fold : folds) held_out.add(fold, fit(all_except(&fold)));

  fmt::print("{:<28} {:>9} {:>9}\n", "constant", "present", "refitted");
  for (const auto& [name, member] : kConstants)
    fmt::print("{:<28} {:>9.4g} {:>9.4g}\n", name, present.*member, refitted.*member);
  fmt::print("\n{:<18} searches  trials  RMS error  top-1 regret  top-{} regret\n", "constants", kShortlist);
  before.print("present");
  after.print("refitted");
  held_out.print("refitted, held out");
}

}  // namespace
}  // namespace warptune

int main(int argc, char** argv) {
  std::vector<std::string> files;
  size_t folds = 3;
  CLI::App app("Fits the constants of the Hopper cost model to recorded searches");
  app.add_option("recordings", files, "Files such as tuner/replay/data/*.recording")
      ->required()
      ->check(CLI::ExistingFile);
  app.add_option("--folds", folds, "Folds of the cross-validation")->check(CLI::Range(2, 20))->capture_default_str();
  CLI11_PARSE(app, argc, argv);
  try {
    warptune::fit_and_report(warptune::read_folds(files, folds));
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return 1;
  }
}
