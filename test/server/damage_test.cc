// One changed value in the file is never served, and `db check` finds it.
#include <fmt/format.h>

#include "server/store/snapshot.h"
#include "server/store/sqlite.h"
#include "test/server/custom_fixture.h"

namespace warptune::server {
namespace {

class DamageTest : public CustomTest {
 protected:
  DamageTest() {
    v1::SubmitJobRequest request = job_of({kSmall});
    request.set_trials(3);
    result = tuned(request);
  }

  void damage(const std::string& script) {
    stop();
    sql::Connection(options.database, sql::Connection::Access::kWrite).execute(script);
  }

  /// Changes a blob's last byte, which may well leave a message that parses.
  static std::string with_last_byte_changed(const std::string& column) {
    return fmt::format("{0} = CAST(substr({0}, 1, length({0}) - 1) || x'7e' AS BLOB)", column);
  }

  [[nodiscard]] bool is_sound() const {
    try {
      check_database(options.database);
      return true;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("is damaged"));
      return false;
    }
  }

  std::string launch_of(const char* problem) {
    v1::LookupRequest request = lookup_of(problem);
    request.mutable_capabilities()->set_launcher_level(100);
    return service().lookup(request).DebugString();
  }

  v1::Result result;
};

TEST_F(DamageTest, ACachedAnswerIsPlannedAgainUnderARunningServer) {
  const std::string right = launch_of(kSmall);
  sql::Connection db(options.database, sql::Connection::Access::kWrite);
  v1::LookupResponse answer = [&] {
    sql::Rows row = db.query("SELECT first_answer FROM cached_answers");
    return row.next() ? row.message<v1::LookupResponse>(0) : v1::LookupResponse();
  }();
  answer.mutable_launch()->mutable_steps(0)->mutable_kernel()->mutable_grid()->set_x(0);
  db.run("UPDATE cached_answers SET first_answer = ?", answer);
  EXPECT_EQ(launch_of(kSmall), right);
  EXPECT_TRUE(eventually([&] { return is_sound(); }));
  EXPECT_TRUE(is_cached(kSmall, machine.gpus[0].device));
}

TEST_F(DamageTest, DerivedRowsAreMendedWhenAServerStarts) {
  const char* nearby = "gemm m=17 n=256 k=256 dtype=bf16 b=col";
  const std::string right = launch_of(kSmall), right_nearby = launch_of(nearby);
  damage("UPDATE cached_answers SET driver = '1'; UPDATE summaries SET brief = '9' || brief, summary = '9' || summary");
  EXPECT_FALSE(is_sound());
  EXPECT_THAT([&] { write_snapshot(options.database, folder / "copy.db"); },
              throws_error(Code::kFailedPrecondition, "results.db is damaged"));
  EXPECT_TRUE(Store(options.database).precomputed.summaries({result.id()}).empty());
  EXPECT_EQ(launch_of(kSmall), right);
  EXPECT_TRUE(eventually([&] { return is_sound(); }));
  EXPECT_EQ(launch_of(nearby), right_nearby);
}

TEST_F(DamageTest, AResultUnderAnotherKeyIsRefusedAndCanBeForgotten) {
  damage(fmt::format("UPDATE searches SET problem = '{}'", kLarge));
  EXPECT_THAT([&] { launch_of(kLarge); }, throws_error(Code::kFailedPrecondition, "is damaged"));
  stop();
  v1::ForgetProblemsRequest request;
  request.add_problems()->set_text(kLarge);
  EXPECT_EQ(service().forget_problems(request).results(), 1);
  EXPECT_TRUE(is_sound());
}

TEST_F(DamageTest, WhatCannotBeWorkedOutAgainIsRefused) {
  tuned(kernel_job("source"));
  stop();
  std::filesystem::copy_file(options.database, folder / "sound.db");
  const std::vector<std::pair<std::string, std::function<void()>>> cases{
      {"searches SET " + with_last_byte_changed("message"), [&] { service().list_results({}); }},
      {"attempts SET time_us = 1", [&] { trials_of(result); }},
      {"kernels SET " + with_last_byte_changed("message"), [&] { launch_of("custom kernel=k n=1000"); }},
      {"file_pieces SET " + with_last_byte_changed("data"), [&] { launch_of("custom kernel=k n=1000"); }},
      {"devices SET " + with_last_byte_changed("message"), [&] { service().list_devices({}); }},
      {"job_steps SET name = 'x'", [&] { service().get_job(1); }},
      {"jobs SET client = 'x'", [&] { service().list_jobs({}); }}};
  for (const auto& [change, read] : cases) {
    stop();
    std::filesystem::remove_all(options.cubin_cache);
    for (const char* suffix : {"", "-wal", "-shm"}) std::filesystem::remove(options.database.string() + suffix);
    std::filesystem::copy_file(folder / "sound.db", options.database);
    damage("UPDATE " + change);
    EXPECT_FALSE(is_sound()) << change;
    EXPECT_THAT(read, throws_error(Code::kFailedPrecondition, "is damaged")) << change;
  }
}

TEST_F(DamageTest, EveryTableIsChecked) {
  stop();
  sql::Connection db(options.database, sql::Connection::Access::kWrite);
  std::vector<std::string> tables;
  for (sql::Rows rows = db.query("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'");
       rows.next();) {
    tables.push_back(rows.text(0));
  }
  ASSERT_GT(tables.size(), 10);
  for (const std::string& table : tables) {
    const int64_t columns = db.integer("SELECT count(*) FROM pragma_table_info(?)", table);
    db.execute(fmt::format("INSERT INTO {} VALUES ({})", table, fmt::join(std::vector(columns, 999), ",")));
    const int64_t row = db.last_row_id();
    EXPECT_THAT([&] { check_database(options.database); }, throws_error(Code::kFailedPrecondition, "of " + table));
    db.execute(fmt::format("DELETE FROM {} WHERE rowid = {}", table, row));
  }
  EXPECT_TRUE(is_sound());
}

}  // namespace
}  // namespace warptune::server
