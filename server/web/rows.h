// Results, trials and jobs as flat objects, which are the rows of both the pages and the downloads.
#pragma once

#include "server/web/views.h"

namespace warptune::server::web {

Json result_row(const Entry& entry);
Json trial_row(const v1::Trial& trial);
Json job_row(const v1::Job& job);

/// Protobuf's own mapping, with the fields' names as they are written.
Json message_as_json(const google::protobuf::Message& message);

/// ISO 8601, or null for 0.
Json utc_time(int64_t unix_ms);

/// Null unless it is above 0.
Json if_positive(double value);

}  // namespace warptune::server::web
