#include "server/web/routes.h"

#include <set>

#include "core/base/embedded.h"
#include "core/base/json_limits.h"
#include "core/csv/writer.h"
#include "server/web/rows.h"

namespace warptune {

/// The files of server/web/pages, and the chart library.
std::span<const EmbeddedFile> dashboard_files();

namespace server::web {
namespace {

Reply json_reply(const Json& json, int status = 200) {
  return {status, "application/json", json.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

Reply file_reply(std::string_view name) {
  static const std::map<std::string_view, std::string> kTypes{{".html", "text/html; charset=utf-8"},
                                                              {".css", "text/css; charset=utf-8"},
                                                              {".js", "text/javascript; charset=utf-8"},
                                                              {".svg", "image/svg+xml"}};
  for (const EmbeddedFile& file : dashboard_files()) {
    if (file.path.substr(file.path.rfind('/')) != name) continue;
    return {.type = kTypes.at(name.substr(name.rfind('.'))), .body = std::string(file.text)};
  }
  fail(Code::kNotFound, "there is nothing at {}; start at /", name);
}

Reply download(const Site& site, const std::string& path, const Query& query) {
  const auto reply = [&](const Json& blank, const Json& rows) {
    std::string text = csv_header(blank) + "\r\n";
    for (const Json& row : rows) text += csv_row(row) + "\r\n";
    return Reply{.type = "text/csv; charset=utf-8", .body = std::move(text), .file_name = path.substr(1)};
  };
  if (path == "/results.csv") return reply(result_row(Entry({})), all_result_rows(site, query));
  if (path == "/trials.csv") return reply(trial_row({}), all_trial_rows(site, query));
  if (path == "/jobs.csv") return reply(job_row({}), all_job_rows(site, query));
  if (path == "/compare.csv") return reply(match_row({}), all_match_rows(site, query));
  fail(Code::kNotFound, "there is no {}; ask for /results.csv, /trials.csv, /jobs.csv or /compare.csv", path);
}

Reply act(const Site& site, const httplib::Request& request) {
  site.gate.require(site.caller, Role::kTune);
  static const std::map<std::string, Json (*)(const Site&, const Json&)> kActions{
      {"/api/check", check_problems}, {"/api/submit", submit_job}, {"/api/cancel", cancel_job}};
  const auto action = kActions.find(request.path);
  if (action == kActions.end()) fail(Code::kNotFound, "{} takes no POST", request.path);
  check_json_limits(request.body);
  const Json form = Json::parse(request.body, nullptr, /*allow_exceptions=*/false);
  if (!form.is_object()) fail(Code::kInvalidArgument, "the body is not a JSON object");
  return json_reply(action->second(site, form));
}

}  // namespace

Reply route(const Site& site, const httplib::Request& request) {
  static const std::map<std::string, Json (*)(const Site&, const Query&)> kViews{
      {"/api/overview", overview_view}, {"/api/results", results_view}, {"/api/problem", problem_view},
      {"/api/code", code_view},         {"/api/charts", charts_view},   {"/api/devices", devices_view},
      {"/api/jobs", jobs_view},         {"/api/job", job_view},         {"/api/compare", compare_view}};
  static const std::set<std::string> kPages{"/", "/results", "/problem", "/charts", "/compare", "/jobs", "/job"};
  if (request.method == "POST") return act(site, request);
  const Query query(request.target);
  if (const auto view = kViews.find(request.path); view != kViews.end()) {
    return json_reply(view->second(site, query));
  }
  if (request.path == "/metrics") return {.type = "text/plain; version=0.0.4", .body = site.service.metrics().text()};
  if (request.path.ends_with(".csv")) return download(site, request.path, query);
  return file_reply(kPages.contains(request.path) ? "/index.html" : request.path);
}

Reply error_reply(const Error& error) {
  static const std::map<Code, int> kStatuses{{Code::kInvalidArgument, 400},   {Code::kPermissionDenied, 403},
                                             {Code::kNotFound, 404},          {Code::kFailedPrecondition, 409},
                                             {Code::kResourceExhausted, 409}, {Code::kUnavailable, 503},
                                             {Code::kUnauthenticated, 401}};
  const auto status = kStatuses.find(error.code());
  return json_reply({{"error", error.what()}}, status == kStatuses.end() ? 500 : status->second);
}

}  // namespace server::web
}  // namespace warptune
