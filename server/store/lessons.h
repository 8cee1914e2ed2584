// The table `lessons`: where each current result lies among the sizes, and what it teaches.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "server/store/sqlite.h"
#include "warptune/v1/results.pb.h"

namespace warptune::server {

struct LessonRow {
  std::string kind;
  std::string position;
  std::string brief;
  std::string lesson;
};

/// Empty if the result has nothing to teach. It takes up to milliseconds, so call it outside a transaction.
std::optional<LessonRow> lesson_row(const std::optional<v1::Device>& device, const v1::Result& result,
                                    std::span<const v1::Trial> trials);

/// In place of the row of the result before.
void put_lesson(sql::Connection& db, int64_t result_id, const v1::Result& result, const std::optional<LessonRow>& row);

/// Sets the checksum of the columns that Store::placed_since reads from the index.
void seal_brief(sql::Connection& db, int64_t result_id);

}  // namespace warptune::server
