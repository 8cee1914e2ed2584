// Listing, submitting and cancelling jobs.
#include <climits>
#include <ranges>

#include "core/base/encoding.h"
#include "core/problem/problem_file.h"
#include "core/problem/sweep.h"
#include "core/problem/words.h"
#include "server/web/rows.h"

namespace warptune::server::web {
namespace {

constexpr int kJobsAPage = 25;
constexpr int kMostOutcomesShown = 100;
constexpr size_t kMostProblemsOfAForm = 10'000;
constexpr size_t kMostMistakes = 20;

/// Throws kInvalidArgument if it is there and of another kind.
template <class Value>
Value field_of(const Json& form, const char* key) {
  const auto found = form.find(key);
  if (found == form.end() || found->is_null()) return {};
  constexpr bool kIsText = std::is_same_v<Value, std::string>;
  if (!(kIsText ? found->is_string() : std::is_integral_v<Value> ? found->is_number_integer() : found->is_number())) {
    fail(Code::kInvalidArgument, "{} must be {}", key, kIsText ? "a text" : "a number");
  }
  return found->template get<Value>();
}

struct Reading {
  std::vector<v1::Problem> problems;
  Json mistakes = Json::array();
};

/// A line at a time, so that every mistake is found, and shown at its line.
Reading read_form(const Site& site, const Json& form) {
  const auto text = field_of<std::string>(form, "problems");
  Reading reading;
  std::string_view rest = text;
  size_t count = 0;
  for (int number = 1; !rest.empty() && reading.mistakes.size() < kMostMistakes && count <= kMostProblemsOfAForm;
       ++number) {
    const std::string_view line = take_line(rest);
    try {
      if (!split_words(line).empty()) count += sweep_size(line);
      if (count > kMostProblemsOfAForm) {
        fail(Code::kInvalidArgument, "this makes over {} problems; use `warptune tune -f FILE`", kMostProblemsOfAForm);
      }
      const std::vector<v1::Problem> problems = parse_problem_file(line, "");
      if (std::ranges::any_of(problems, &v1::Problem::has_custom)) site.gate.require(site.caller, Role::kCustom);
    } catch (const Error& error) {
      constexpr std::string_view kPlace = ":1: ";
      std::string_view message = error.what();
      if (message.starts_with(kPlace)) message.remove_prefix(kPlace.size());
      reading.mistakes.push_back({{"line", number}, {"text", line}, {"message", message}});
    }
  }
  if (reading.mistakes.empty()) reading.problems = parse_problem_file(text, "problems");
  return reading;
}

Json visible_job_row(const Site& site, v1::Job job) {
  hide_source_from(site.caller, site.service.store(), job);
  return job_row(job);
}

}  // namespace

Json jobs_view(const Site& site, const Query& query) {
  v1::ListJobsRequest request;
  request.set_page_size(kJobsAPage);
  request.set_page_token(query.text("before"));
  const v1::ListJobsResponse listing = site.service.list_jobs(request);
  const auto row = [&](const v1::Job& job) { return visible_job_row(site, job); };
  const auto live_row = [&](const v1::Job& job) { return row(site.service.jobs().list(job.id() + 1, 1).items.at(0)); };
  return {{"rows", rows_of(listing.jobs(), row)},
          // A long queue would push the running job off the first page.
          {"live", rows_of(site.service.store().jobs.unfinished(), live_row, kJobsAPage)},
          {"next", listing.next_page_token()}};
}

Json all_job_rows(const Site& site, const Query& /*query*/) {
  const Page<v1::Job> all = site.service.jobs().list(0, INT_MAX);
  return rows_of(all.items, [&](const v1::Job& job) { return visible_job_row(site, job); });
}

Json job_view(const Site& site, const Query& query) {
  v1::Job job = site.service.get_job(query.count("id", 0));
  hide_source_from(site.caller, site.service.store(), job);
  const auto latest = job.results() | std::views::drop(std::max(job.results_size() - kMostOutcomesShown, 0));
  const auto error_row = [](const v1::ProblemError& error) -> Json {
    return {{"problem", error.problem()}, {"message", error.status().message()}};
  };
  return {{"job", job_row(job)},
          {"result_count", job.results_size()},
          {"results", rows_of(latest, [](const v1::Result& result) { return result_row(Entry(result)); })},
          {"error_count", job.errors_size()},
          {"errors", rows_of(job.errors(), error_row, kMostOutcomesShown)}};
}

Json check_problems(const Site& site, const Json& form) {
  const Reading reading = read_form(site, form);
  return {{"count", reading.problems.size()}, {"mistakes", reading.mistakes}};
}

Json submit_job(const Site& site, const Json& form) {
  Reading reading = read_form(site, form);
  if (!reading.mistakes.empty()) {
    const Json& first = reading.mistakes.front();
    fail(Code::kInvalidArgument, "line {}: {}", first["line"].get<int>(), first["message"].get<std::string>());
  }
  v1::SubmitJobRequest request;
  for (v1::Problem& problem : reading.problems) *request.add_problems() = std::move(problem);
  request.set_client(site.caller.recorded_name("dashboard"));
  request.set_device(field_of<std::string>(form, "device"));
  request.set_replay(field_of<std::string>(form, "replay"));
  request.set_strategy(field_of<std::string>(form, "strategy"));
  request.set_budget_seconds(field_of<double>(form, "budget_seconds"));
  return job_row(site.service.submit_job(request));
}

Json cancel_job(const Site& site, const Json& form) {
  return job_row(cancel_job_as(site.caller, site.service, field_of<int64_t>(form, "id")));
}

}  // namespace warptune::server::web
