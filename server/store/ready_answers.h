// The table `ready_answers`: each current result's launches, planned when it is stored.
#pragma once

#include <string>
#include <vector>

#include "server/store/sqlite.h"
#include "server/store/store.h"

namespace warptune::server {

struct ReadyRows {
  std::string stamp;
  std::vector<ReadyAnswer> answers;  ///< The winner first. Empty unless every timed trial could be planned.
};

/// It takes up to milliseconds, so call it outside a transaction.
ReadyRows ready_rows(const std::optional<v1::Device>& device, const v1::Result& result);

/// In place of the rows of the result before.
void put_ready_rows(sql::Connection& db, const v1::Result& result, const ReadyRows& rows);

void delete_ready_rows(sql::Connection& db, std::string_view problem, std::string_view device);

}  // namespace warptune::server
