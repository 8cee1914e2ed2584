// What the pages show. Each function answers one address, and throws an Error for a bad one.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "core/base/fail.h"
#include "server/api/access/gate.h"
#include "server/api/access/guests.h"
#include "server/web/query.h"
#include "server/web/result_index.h"

namespace warptune::server::web {

using Json = nlohmann::ordered_json;

struct Site {
  Service& service;
  ResultIndex& index;
  const Gate& gate;
  Caller caller;
};

Json overview_view(const Site& site, const Query& query);
Json results_view(const Site& site, const Query& query);
Json problem_view(const Site& site, const Query& query);
Json code_view(const Site& site, const Query& query);
Json charts_view(const Site& site, const Query& query);
Json compare_view(const Site& site, const Query& query);
Json devices_view(const Site& site, const Query& query);
Json jobs_view(const Site& site, const Query& query);
Json job_view(const Site& site, const Query& query);

Json check_problems(const Site& site, const Json& form);
Json submit_job(const Site& site, const Json& form);
Json cancel_job(const Site& site, const Json& form);

/// The rows of a download.
Json all_result_rows(const Site& site, const Query& query);
Json all_trial_rows(const Site& site, const Query& query);
Json all_match_rows(const Site& site, const Query& query);
Json all_job_rows(const Site& site, const Query& query);

}  // namespace warptune::server::web
