// One problem on one device: a search's trials, the searches before it, and the winner's code.
#include <limits>

#include "core/base/disassembler.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"
#include "server/web/listing.h"
#include "server/web/rows.h"
#include "tuner/replay/replay_bench.h"
#include "tuner/search/statistics.h"

namespace warptune::server::web {
namespace {

constexpr size_t kMostTrialsShown = 2000;
constexpr size_t kMostSearchesShown = 50;

struct Subject {
  v1::Problem problem;
  v1::Device device;
  std::vector<v1::Result> history;   ///< Newest first, and any shipped result last.
  std::optional<v1::Result> result;  ///< The one that `result` names, else the newest.
};

Subject subject_of(Service& service, const Query& query) {
  Subject subject{.problem = parse_problem(query.text("problem")),
                  .device = device_named(service, query.text("device"))};
  subject.history = service.store().searches.history(subject.problem.text(), subject.device.name());
  for (v1::Result& result : service.results().of(subject.problem.text())) {
    if (result.shipped() && result.device() == subject.device.name()) subject.history.push_back(std::move(result));
  }
  const int64_t id = query.count("result", 0);
  const bool wants_shipped = !query.text("shipped").empty();
  const auto found = std::ranges::find_if(subject.history, [&](const v1::Result& result) {
    return wants_shipped ? result.shipped() : id == 0 || result.id() == id;
  });
  if (found != subject.history.end()) {
    subject.result = *found;
  } else if (id != 0) {
    fail(Code::kNotFound, "{} has no tuned result {} on {}", subject.problem.text(), id, subject.device.name());
  }
  return subject;
}

/// Those of a shipped result are in the recording that came with it.
std::vector<v1::Trial> recorded_trials(Service& service, const Subject& subject, const v1::Result& result) {
  const std::shared_ptr<const tuner::Recording> recording = service.devices().archive().find(result.device());
  const tuner::RecordedSearch* search = recording ? tuner::find_search(*recording, subject.problem) : nullptr;
  std::vector<v1::Trial> trials = search != nullptr ? search->trials : std::vector<v1::Trial>();
  for (v1::Trial& trial : trials) {
    const std::vector<double> samples(trial.timing().samples_us().begin(), trial.timing().samples_us().end());
    if (!samples.empty()) *trial.mutable_timing() = tuner::timing_of(samples);
  }
  for (const v1::Trial* best : {&result.own(), &result.library()}) {
    if (!best->has_timing()) continue;
    auto same = std::ranges::find_if(trials, [&](const v1::Trial& trial) {
      return trial.candidate().family() == best->candidate().family() &&
             trial.candidate().config() == best->candidate().config();
    });
    if (same == trials.end()) same = trials.emplace(same);
    same->MergeFrom(*best);
    same->set_finalist(true);
  }
  return trials;
}

std::vector<v1::Trial> trials_of(const Site& site, const Subject& subject) {
  if (!subject.result) return {};
  if (subject.result->shipped()) return recorded_trials(site.service, subject, *subject.result);
  std::vector<v1::Trial> trials =
      site.service.store().searches.trials(subject.result->id(), 0, std::numeric_limits<int>::max()).items;
  for (v1::Trial& trial : trials) hide_source_from(site.caller, trial);
  return trials;
}

/// In the order in which they were tried. Of too many, the finalists and the fastest, and some that failed.
Json shown_trials(const std::vector<v1::Trial>& trials) {
  std::vector<double> times;
  for (const v1::Trial& trial : trials) {
    if (trial.has_timing()) times.push_back(trial.timing().median_us());
  }
  std::ranges::sort(times);
  const double slowest = times.empty() ? 0 : times[std::min(times.size(), kMostTrialsShown) - 1];
  Json rows = Json::array();
  for (size_t n = 0, failures = 0; n < trials.size(); ++n) {
    const v1::Trial& trial = trials[n];
    if (trial.has_timing() ? !trial.finalist() && trial.timing().median_us() > slowest : ++failures > kMostTrialsShown)
      continue;
    rows.push_back(trial_row(trial));
    rows.back()["number"] = n + 1;
  }
  return rows;
}

Json signature_of(const v1::Problem& problem) {
  Json tensors = Json::array();
  for (const v1::Tensor& tensor : problem.tensors()) {
    tensors.push_back({{"name", tensor.name()},
                       {"dtype", dtype_name(tensor.dtype())},
                       {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                       {"strides", std::vector(tensor.strides().begin(), tensor.strides().end())}});
  }
  return {{"tensors", tensors}, {"scalars", std::vector(problem.scalars().begin(), problem.scalars().end())}};
}

/// A custom kernel's tensors are in its definition.
v1::Problem with_tensors(Service& service, const Subject& subject) {
  if (!subject.problem.has_custom() || !subject.result) return subject.problem;
  v1::Problem problem = subject.problem;
  problem.mutable_custom()->set_revision(subject.result->own().revision());
  try {
    return service.custom_kernels().stored(problem);
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound) throw;
    return subject.problem;
  }
}

/// What a client would get now. It is not counted as a miss, since it asks for no launch.
Json served_for(const Site& site, const Subject& subject) {
  v1::LookupRequest request;
  *request.mutable_problem() = subject.problem;
  request.set_device(subject.device.name());
  try {
    return message_as_json(lookup_as(site.caller, site.service, request));
  } catch (const Error& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

Json problem_view(const Site& site, const Query& query) {
  const Subject subject = subject_of(site.service, query);
  Json view{{"problem", subject.problem.text()},
            {"device", subject.device.name()},
            {"signature", signature_of(with_tensors(site.service, subject))},
            {"may_compile", !subject.problem.has_custom() ||
                                (site.gate.allows(site.caller, Role::kCustom) && !site.caller.is_guest())},
            {"served", served_for(site, subject)},
            {"result", nullptr}};
  if (!subject.result) return view;

  const v1::Result& result = *subject.result;
  const std::vector<v1::Trial> trials = trials_of(site, subject);
  const auto annotated_row = [&](v1::Result each) {
    site.service.results().annotate(each);
    return result_row(Entry(std::move(each)));
  };
  view["result"] = annotated_row(result);
  view["own"] = result.has_own() ? trial_row(result.own()) : Json();
  view["library"] = result.has_library() ? trial_row(result.library()) : Json();
  view["rivals"] = rows_of(result.rivals(), trial_row);
  view["conditions"] = message_as_json(result.conditions());
  view["search_seconds"] = result.search_seconds();
  view["trial_count"] = trials.size();
  view["trials"] = shown_trials(trials);
  view["search_count"] = subject.history.size();
  view["history"] = rows_of(subject.history, annotated_row, kMostSearchesShown);
  return view;
}

Json all_trial_rows(const Site& site, const Query& query) {
  return rows_of(trials_of(site, subject_of(site.service, query)), trial_row);
}

Json code_view(const Site& site, const Query& query) {
  const Subject subject = subject_of(site.service, query);
  const std::string form = query.text("form");
  if (!form.empty() && form != "source" && form != "ptx" && form != "sass") {
    fail(Code::kInvalidArgument, "unknown form '{}'; use source, ptx or sass", form);
  }
  if (subject.problem.has_custom()) refuse_guest(site.caller, "see a stored custom kernel's code");
  if (subject.problem.has_custom() && !site.gate.allows(site.caller, Role::kCustom)) {
    fail(Code::kPermissionDenied,
         "a custom kernel's code is its owner's; use `warptune show`, or start the server with --allow-custom and use "
         "a token of the role custom");
  }
  v1::ShowCandidateRequest request;
  *request.mutable_problem() = subject.problem;
  request.set_device(subject.device.name());
  if (subject.result && subject.result->has_own()) {
    const v1::Trial& own = subject.result->own();
    const std::string family = subject.problem.has_custom() ? "" : "family=" + own.candidate().family();
    request.set_config(family + (family.empty() || own.candidate().config().empty() ? "" : ",") +
                       own.candidate().config());
    if (subject.problem.has_custom()) request.mutable_problem()->mutable_custom()->set_revision(own.revision());
  }
  if (!form.empty() && form != "sass") request.add_forms(form);

  v1::ShowCandidateResponse shown = site.service.show_candidate(request);
  Json kernels = Json::array();
  for (v1::ShowCandidateResponse::Code& code : *shown.mutable_kernels()) {
    if (form == "sass" && !code.key().empty()) {
      (*code.mutable_forms())[form] = disassembled(site.service.get_artifact(code.key()), code.threads() == 0);
    }
    kernels.push_back(message_as_json(code));
  }
  return {{"family", shown.candidate().family()}, {"config", shown.candidate().config()}, {"kernels", kernels}};
}

}  // namespace warptune::server::web
