#include "client/cli/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "client/cli/config_table.h"
#include "client/cli/output.h"
#include "client/cli/totals.h"
#include "client/rpc/json.h"
#include "client/rpc/result.h"
#include "core/base/printable.h"
#include "core/problem/objective.h"

namespace warptune::cli {
namespace {

/// Whose figures a table shows: `tune` is about the winner, and `bench` about the own kernel.
enum class Subject { kWinner, kOwn };

using Results = std::vector<const v1::Result*>;

const v1::Trial& trial_of(const v1::Result& result, Subject subject) {
  return subject == Subject::kOwn ? result.own() : winner_of(result);
}

std::string reason_of(const v1::Failure& failure) {
  const std::string first_line = failure.reason().substr(0, failure.reason().find('\n'));
  return fmt::format("failed ({}): {}", client::enum_word(v1::Failure::Kind_descriptor(), failure.kind()), first_line);
}

/// Result.tie cannot tell this, because it is about the runner-up, which is most often another own kernel.
bool own_and_library_tie(const v1::Result& result) {
  if (!result.own().has_timing() || !result.library().has_timing()) return false;
  const v1::Timing& own = result.own().timing();
  const v1::Timing& library = result.library().timing();
  return own.low_us() <= library.high_us() && library.low_us() <= own.high_us();
}

/// Returns a warning if a custom kernel was tuned without a reference, and otherwise an empty string.
std::string_view lack_of_reference(const v1::Result& result) {
  const std::string& reference = result.reference();
  if (reference == "majority")
    return "With no reference, the outputs were compared only among the configurations, which could all be wrong.";
  if (reference == "first")
    return "With no reference, the outputs were compared only with those of the first configuration that ran. Tune it "
           "again.";
  return reference == "none" ? "With no reference and every output ignored, nothing was compared." : "";
}

std::vector<std::string> row_of(const v1::Result& result, Subject subject) {
  const v1::Trial& trial = trial_of(result, subject);
  const double us = trial.timing().median_us();
  const auto per_us = [&](double amount) { return figure(us > 0 ? std::optional(amount / us) : std::nullopt); };
  const std::optional<double> ratio = client::ratio_of(result);
  const double copy_us = result.conditions().copy_us();
  const double share = share_of_limit(result, trial);
  const bool searched = subject == Subject::kWinner;
  return {problem_label(result.name(), result.problem()),
          trial.candidate().family(),
          trial.has_timing() ? figure(us) : "-",
          trial.has_timing() ? interval_of(trial.timing()) : "-",
          per_us(result.flops() / 1e6),
          per_us(result.bytes() / 1e3),
          share > 0 ? fmt::format("{:.0f}%", 100 * share) : "",
          !searched && result.library().has_timing() ? figure(result.library().timing().median_us()) : "",
          ratio ? fmt::format("{:.3f}x", *ratio) : "-",
          copy_us > 0 && us > 0 ? fmt::format("{:.3f}x", copy_us / us) : "",
          searched ? std::to_string(result.tried()) : "",
          searched ? std::to_string(result.failed()) : "",
          joined({own_and_library_tie(result) ? "own and library tie" : "", result.stale() ? "stale" : "",
                  is_chained(result) ? "chained" : "", result.shipped() ? "shipped" : "",
                  result.imported_by().empty() ? "" : "imported by " + result.imported_by(),
                  result.cut_short() ? "cut short" : "", result.conditions().shared() ? "GPU was shared" : "",
                  result.conditions().throttled() ? "GPU was throttled" : "",
                  lack_of_reference(result).empty() ? "" : "unchecked: no reference"})};
}

void print_finalists(const v1::Result& result) {
  TextTable table({{"", kLeft}, {""}, {"", kLeft}});
  const auto add = [&](const std::string& role, const v1::Trial& trial) {
    if (!trial.has_timing()) return;
    const bool is_custom = trial.candidate().family().starts_with("custom");
    table.add({role,
               joined({figure(trial.timing().median_us()) + " us",
                       trial.has_joules() ? fmt::format("{:.4g} mJ", 1e3 * trial.joules()) : ""}),
               joined({is_custom ? "" : trial.candidate().family(), trial.candidate().config()}, " ")});
  };
  add(result.reference().empty() ? "own" : "revision " + result.own().revision(), result.own());
  add("library", result.library());
  add("revision " + result.against().earlier().revision(), result.against().earlier());
  for (const v1::Trial& rival : result.rivals())
    add(rival.candidate().library_version() > 0 ? "library" : "built in", rival);
  print_line("");
  table.print();
}

void print_audit(const v1::Result& result, Subject subject) {
  if (const auto launches = trial_of(result, subject).audited_launches(); launches > 0)
    print_text(fmt::format("\n{} passed an audit of {} launches.\n", subject == Subject::kOwn ? "It" : "The winner",
                           launches));
}

void print_custom_remarks(const v1::Result& result, Subject subject) {
  const v1::Comparison& against = result.against();
  if (against.earlier().has_failure()) {
    print_text(fmt::format("\nRevision {} {}\n", against.earlier().revision(), reason_of(against.earlier().failure())));
  } else if (result.has_against()) {
    const char* verdict = against.low() > 1 ? "faster" : against.high() < 1 ? "slower" : "too close to tell";
    print_text(fmt::format("\n{} runs at {:.3f}x the speed of revision {} (95% interval {:.3f}-{:.3f}): {}.\n",
                           result.problem(), against.speedup(), against.earlier().revision(), against.low(),
                           against.high(), verdict));
  }
  if (!result.reference().empty() && result.tried() == 0 && subject == Subject::kWinner)
    print_text(
        fmt::format("\nEvery configuration of {} had been measured; --fresh measures them again.\n", result.problem()));
}

void print_device_table(const Results& results, Subject subject) {
  TextTable table({{"problem", kLeft},
                   {subject == Subject::kWinner ? "winner" : "family", kLeft},
                   {"time us"},
                   {"95% interval"},
                   {"TFLOP/s"},
                   {"GB/s"},
                   {"of limit"},
                   {"library us"},
                   {"own vs library"},
                   {"vs a copy"},
                   {"tried"},
                   {"failed"},
                   {"", kLeft}});
  for (const v1::Result* result : results) table.add(row_of(*result, subject));
  print_line("On " + device_label(results.front()->device()));
  table.print();
  if (results.size() == 1) {
    print_finalists(*results.front());
    print_audit(*results.front(), subject);
  }
  for (const v1::Result* result : results) print_custom_remarks(*result, subject);
  std::set<std::string_view> said = {""};
  for (const v1::Result* result : results) {
    if (said.insert(lack_of_reference(*result)).second) print_text(fmt::format("\n{}\n", lack_of_reference(*result)));
  }
  print_text(totals_of(results, subject == Subject::kOwn));
}

void print_tables(const Repeated<v1::Result>& results, Subject subject) {
  std::map<std::string, Results> by_device;
  for (const v1::Result& result : results) by_device[result.device()].push_back(&result);
  for (const auto& [device, its_results] : by_device) {
    if (device != by_device.begin()->first) print_line("");
    print_device_table(its_results, subject);
  }
}

void print_compiled(const v1::ProblemError& error) {
  std::vector<ConfigRow> rows;
  for (const v1::Trial& trial : error.compiled()) {
    const v1::Candidate& candidate = trial.candidate();
    rows.push_back({&candidate,
                    {candidate.has_predicted_us() ? figure(candidate.predicted_us()) : "",
                     std::to_string(trial.resources().registers()), std::to_string(trial.resources().shared_bytes())},
                    trial.has_failure() ? reason_of(trial.failure()) : ""});
  }
  print_text(fmt::format("Compiled, but not run, for {}\n{}\n", error.problem(),
                         config_tables({{"predicted us"}, {"registers"}, {"shared bytes"}}, rows)));
}

void report_error(const v1::ProblemError& error, bool json, bool only_problem) {
  if (json) {
    print_line(client::to_json(error));
  } else if (!error.compiled().empty()) {
    print_compiled(error);
  }
  const std::string& label = error.name().empty() ? error.problem() : error.name();
  print_error(joined({only_problem ? "" : label, error.status().message()}, ": "));
}

}  // namespace

std::string device_label(const std::string& device, bool assumed) {
  const std::string name = printable(device);
  if (is_replayed(device)) return name + " (replayed from a recording, not measured here)";
  return assumed ? name + " (assumed, as the server has no GPU; choose with --device)" : name;
}

std::string problem_label(const std::string& name, const std::string& line) {
  if (name.empty()) return line;
  return line == with_objective(line, v1::OBJECTIVE_ENERGY) ? name + " (least energy)" : name;
}

std::string interval_of(const v1::Timing& timing) {
  return fmt::format("{}-{}", figure(timing.low_us()), figure(timing.high_us()));
}

void print_results(const Repeated<v1::Result>& results) { print_tables(results, Subject::kWinner); }

void print_trials(const Repeated<v1::Trial>& trials) {
  std::vector<const v1::Trial*> sorted;
  for (const v1::Trial& trial : trials) sorted.push_back(&trial);
  std::ranges::sort(
      sorted, {}, [](const v1::Trial* trial) { return std::pair(!trial->has_timing(), trial->timing().median_us()); });
  std::vector<ConfigRow> rows;
  for (const v1::Trial* trial : sorted) {
    const bool timed = trial->has_timing();
    const int registers = trial->resources().registers();
    rows.push_back(
        {&trial->candidate(),
         {timed ? figure(trial->timing().median_us()) : "-", timed ? interval_of(trial->timing()) : "-",
          registers > 0 ? std::to_string(registers) : ""},
         joined({trial->finalist() ? "finalist" : "",
                 trial->audited_launches() > 0 ? fmt::format("{} launches audited", trial->audited_launches()) : "",
                 trial->has_failure() ? reason_of(trial->failure()) : ""})});
  }
  print_text(config_tables({{"time us"}, {"95% interval"}, {"registers"}}, rows));
}

ExitStatus report_outcome(const v1::Job& job, bool json) {
  if (json) {
    for (const v1::Result& result : job.results()) print_line(client::to_json(result));
  } else {
    print_tables(job.results(), job.kind() == v1::JOB_KIND_BENCH ? Subject::kOwn : Subject::kWinner);
    if (!job.results().empty() && !job.errors().empty()) print_line("");
  }
  for (const v1::ProblemError& error : job.errors()) report_error(error, json, job.problem_count() == 1);

  if (job.state() == v1::Job::STATE_CANCELLED) {
    print_error(fmt::format("job {} was cancelled after {} of {}; what it measured is kept", job.id(),
                            job.finished_count(), counted(job.problem_count(), "problem")));
    return kFailed;
  }
  if (job.state() != v1::Job::STATE_FAILED) return kDone;
  const bool said_already = !job.errors().empty() && job.finished_count() == job.problem_count();
  if (!said_already) print_error(job.status().message());
  return exit_status_of(static_cast<Code>(job.status().code()));
}

}  // namespace warptune::cli
