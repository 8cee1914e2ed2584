// Results, trials, jobs and comparisons as flat objects, which are the rows of both the pages and the downloads.
#pragma once

#include "core/problem/comparison.h"
#include "server/web/views.h"

namespace warptune::server::web {

Json result_row(const Entry& entry);
Json trial_row(const v1::Trial& trial);
Json job_row(const v1::Job& job);
Json match_row(const Match& match);

/// An array with `row_of` each of the first `most` items.
template <class Items, class RowOf>
Json rows_of(const Items& items, RowOf row_of, size_t most = SIZE_MAX) {
  Json rows = Json::array();
  for (auto item = items.begin(); item != items.end() && rows.size() < most; ++item) rows.push_back(row_of(*item));
  return rows;
}

/// Protobuf's own mapping, with the fields' names as they are written.
Json message_as_json(const google::protobuf::Message& message);

/// Null unless it is above 0.
Json if_positive(double value);

}  // namespace warptune::server::web
