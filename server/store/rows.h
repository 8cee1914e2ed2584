// What the classes of the store share: reading rows, and the statements that one runs in another's transaction.
#pragma once

#include <set>
#include <string>

#include "server/store/checksums.h"
#include "server/store/searches.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::server {

/// Reads the message from a row of (id, message, *). Throws if the row is damaged.
template <class Message>
Message row_message(const sql::Rows& row) {
  require_intact(row, 2);
  auto message = row.message<Message>(1);
  if constexpr (requires { message.set_id(0); }) message.set_id(row.integer(0));
  return message;
}

template <class Message>
Page<Message> read_page(sql::Rows rows, int limit) {
  Page<Message> page;
  for (int64_t last_id = 0; rows.next(); last_id = rows.integer(0)) {
    if (std::ssize(page.items) == limit) {
      page.next = last_id;
      break;
    }
    page.items.push_back(row_message<Message>(rows));
  }
  return page;
}

template <class Message>
std::vector<Message> read_all(sql::Rows rows) {
  std::vector<Message> messages;
  while (rows.next()) messages.push_back(row_message<Message>(rows));
  return messages;
}

template <class Message>
std::optional<Message> read_one(sql::Rows rows) {
  return rows.next() ? std::optional(row_message<Message>(rows)) : std::nullopt;
}

/// Inserts a search that does not become current, with its trials. Returns its id.
int64_t insert_search(sql::Connection& db, const v1::Result& result, std::span<const v1::Trial> trials,
                      Outcome outcome);

/// Records that a trial gave a wrong answer, crashed or hung.
void insert_rejection(sql::Connection& db, int64_t search_id, std::string_view problem, std::string_view device,
                      const v1::Trial& trial);

bool is_rejected(sql::Connection& db, std::string_view device, std::string_view family, std::string_view config,
                 std::string_view revision);

/// The id of the problem's current result, or 0.
int64_t current_search(sql::Connection& db, std::string_view problem, std::string_view device);

/// Replaces the cached answers of a current result. An empty stamp marks it for PrecomputedStore::fill_new.
void put_answers(sql::Connection& db, int64_t search_id, const v1::Result& result, std::string_view stamp,
                 std::span<const v1::LookupResponse> answers = {});
void delete_precomputed(sql::Connection& db, int64_t search_id);

/// Sets the checksum of the columns that PrecomputedStore::summaries_since reads from the index alone.
void seal_summary_entry(sql::Connection& db, int64_t id);

void insert_step(sql::Connection& db, const JobStep& step, int64_t search_id);
void drop_pending_trials(sql::Connection& db, const JobStep& step);

/// The custom kernels that the jobs which have not ended run, and the files of the definitions that they came with.
struct KernelsInJobs {
  std::set<std::string> names;
  std::set<std::string> files;
};
KernelsInJobs kernels_in_jobs(sql::Connection& db);

/// Lists the files that are needed and not stored, for KernelStore::adopt_files.
void await_missing_files(sql::Connection& db);

/// Removes the files that neither a stored definition nor an unfinished job needs.
void delete_unneeded_files(sql::Connection& db);

}  // namespace warptune::server
