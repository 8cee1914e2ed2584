// What the files of Store share.
#pragma once

#include "server/store/checksums.h"
#include "server/store/database.h"
#include "server/store/store.h"

namespace warptune::server {

/// From a row of (id, message, *). Throws if it is damaged.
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

/// With its trials. Returns its id. It is not for a result that becomes current.
int64_t insert_search(sql::Connection& db, const v1::Result& result, std::span<const v1::Trial> trials,
                      Outcome outcome);

/// For a trial that gave a wrong answer, crashed or hung.
void insert_rejection(sql::Connection& db, int64_t search_id, std::string_view problem, std::string_view device,
                      const v1::Trial& trial);

/// The id of the problem's current result, or 0.
int64_t current_search(sql::Connection& db, std::string_view problem, std::string_view device);

/// The stored description, else the built-in one.
std::optional<v1::Device> described_device(sql::Connection& db, std::string_view name);

/// Replaces the lesson and the ready answers of a current result, if there is one of that id.
void derive_again(sql::Connection& db, int64_t result_id);

void insert_step(sql::Connection& db, const JobStep& step, int64_t search_id);
void drop_pending_trials(sql::Connection& db, const JobStep& step);

}  // namespace warptune::server
