#include <fstream>
#include <future>
#include <sstream>

#include "server/store/database.h"
#include "test/server/fixture.h"

namespace warptune::server {
namespace {

v1::Trial timed_trial(const std::string& family, double time_us) {
  v1::Trial trial;
  trial.mutable_candidate()->set_family(family);
  trial.mutable_candidate()->set_config("x=1");
  trial.set_revision("r1");
  trial.mutable_timing()->set_median_us(time_us);
  return trial;
}

v1::Trial failed_trial(const std::string& family, v1::Failure::Kind kind) {
  v1::Trial trial = timed_trial(family, 0);
  trial.mutable_failure()->set_kind(kind);
  trial.mutable_failure()->set_reason("why");
  return trial;
}

class StoreTest : public testing::Test {
 protected:
  static int64_t add(Store& store, const std::string& problem, double own_us, double library_us,
                     Outcome outcome = Outcome::kTuned) {
    v1::Result result;
    result.set_problem(problem);
    result.set_device("gpu");
    result.set_flops(8e6);
    *result.mutable_own() = timed_trial("own", own_us);
    *result.mutable_library() = timed_trial("library", library_us);
    return store.searches.add(result, std::vector{result.own(), failed_trial("bad", v1::Failure::KIND_WRONG)}, outcome);
  }

  /// The first column of each row, as another program reads it.
  std::vector<std::string> select(const char* query) {
    sql::Connection db(file, sql::Connection::Access::kRead);
    std::vector<std::string> column;
    for (sql::Rows rows = db.query(query); rows.next();) column.push_back(rows.text(0));
    return column;
  }

  void expect_refused_and_untouched(const std::string& words) {
    const auto contents = [&] { return (std::ostringstream() << std::ifstream(file).rdbuf()).str(); };
    const std::string before = contents();
    EXPECT_THAT([&] { Store store(file); }, throws_error(Code::kFailedPrecondition, words));
    EXPECT_TRUE(contents() == before);
  }

  test::ScratchFolder folder;
  std::filesystem::path file = folder / "results.db";
};

TEST_F(StoreTest, OnlyATunedSearchReplacesAResultAndAllSurviveReopening) {
  int64_t first = 0;
  int64_t second = 0;
  {
    Store store(file);
    first = add(store, "p", 5, 6);
    second = add(store, "p", 7, 8);
    for (const Outcome other : {Outcome::kBenched, Outcome::kFailed, Outcome::kCutShort}) add(store, "p", 1, 1, other);
  }
  const Store store(file);
  const std::vector<v1::Result> current = store.searches.current_of("p");
  ASSERT_EQ(current.size(), 1);
  EXPECT_EQ(current[0].id(), second);
  EXPECT_EQ(current[0].own().timing().median_us(), 7);
  EXPECT_EQ(store.searches.trials(first, 0, 10).items.at(0).timing().median_us(), 5);
  EXPECT_THAT([&] { (void)store.searches.trials(99, 0, 10); }, throws_error(Code::kNotFound));
}

TEST_F(StoreTest, TheViewsCanBeReadBesideTheOwner) {
  Store store(file);
  add(store, "p", 9, 9);
  add(store, "p", 2, 3);
  add(store, "q", 5, 4);
  EXPECT_THAT(select("SELECT printf('%s %s %s %s %s %g %g %g', problem, device, family, config, revision, time_us,"
                     " own_time_us, tflops) FROM best ORDER BY problem"),
              testing::ElementsAre("p gpu own x=1 r1 2 2 4", "q gpu library x=1 r1 4 5 2"));
  EXPECT_THAT(select("SELECT printf('%s %s %s %Q %Q %d', family, config, revision, time_us, failure, is_current)"
                     " FROM trials WHERE problem = 'p' AND device = 'gpu' ORDER BY result_id, family"),
              testing::ElementsAre("bad x=1 r1 NULL 'wrong' 0", "own x=1 r1 '9.0' NULL 0", "bad x=1 r1 NULL 'wrong' 1",
                                   "own x=1 r1 '2.0' NULL 1"));
  EXPECT_THAT(select("PRAGMA journal_mode"), testing::ElementsAre("wal"));
}

TEST_F(StoreTest, PagesCoverEveryResultOnce) {
  Store store(file);
  for (const char* problem : {"a", "b", "c", "d"}) add(store, problem, 1, 1);
  const Page<v1::Result> first = store.searches.current("", "", 0, 2);
  const Page<v1::Result> second = store.searches.current("", "", first.next, 2);
  EXPECT_EQ(first.items.at(1).problem(), "b");
  EXPECT_EQ(second.items.at(0).problem(), "c");
  EXPECT_EQ(second.next, 0);
  EXPECT_EQ(store.searches.current("c", "gpu", 0, 9).items.size(), 1);
  EXPECT_TRUE(store.searches.current("", "other", 0, 9).items.empty());
}

TEST_F(StoreTest, AFailedCheckHoldsForOneDeviceAndRevision) {
  Store store(file);
  v1::Result result;
  result.set_device("gpu");
  const std::vector trials{failed_trial("crash", v1::Failure::KIND_CRASH),
                           failed_trial("refused", v1::Failure::KIND_LAUNCH)};
  store.searches.add(result, trials, Outcome::kFailed);
  EXPECT_TRUE(store.checks.has_failed("gpu", trials[0].candidate(), "r1"));
  EXPECT_FALSE(store.checks.has_failed("gpu", trials[0].candidate(), "r2"));
  EXPECT_FALSE(store.checks.has_failed("other", trials[0].candidate(), "r1"));
  EXPECT_FALSE(store.checks.has_failed("gpu", trials[1].candidate(), "r1"));
}

TEST_F(StoreTest, AReadDoesNotWaitForAWriteAndAFailedWriteLeavesNothing) {
  Database database(file, sql::Connection::Access::kWrite);
  const auto count = [&] { return database.reader()->integer("SELECT count(*) FROM probe"); };
  const auto abandoned = [&](sql::Connection& db) {
    db.run("INSERT INTO probe VALUES ('', '', 0)");
    EXPECT_EQ(std::async(std::launch::async, count).get(), 0);
    fail(Code::kInternal, "abandoned");
  };
  EXPECT_THAT([&] { database.write(abandoned); }, throws_error(Code::kInternal, "abandoned"));
  database.write([](sql::Connection& db) { db.run("INSERT INTO probe VALUES ('', '', 0)"); });
  EXPECT_EQ(count(), 1);
}

TEST_F(StoreTest, RefusesAFileThatIsNoDatabase) {
  std::ofstream(file) << std::string(1000, 'x');
  expect_refused_and_untouched("not a warptune database");
}

TEST_F(StoreTest, RefusesAnotherProgramsDatabase) {
  sql::Connection(file, sql::Connection::Access::kWrite).execute("CREATE TABLE notes (text)");
  expect_refused_and_untouched("not a warptune database");
}

TEST_F(StoreTest, RefusesADamagedOrTruncatedFile) {
  {
    Store store(file);
    for (int n = 0; n < 50; ++n) add(store, std::to_string(n), 1, 1);
  }
  const auto size = static_cast<std::streamoff>(std::filesystem::file_size(file));
  std::fstream(file).seekp(size - 4096) << std::string(4096, 'x');
  expect_refused_and_untouched("is damaged");
  std::filesystem::resize_file(file, size / 2);
  expect_refused_and_untouched("is damaged");
}

TEST_F(StoreTest, WritesNothingOnceAReaderHasMetDamage) {
  {
    Store store(file);
    add(store, "p", 1, 1);
  }
  sql::Connection(file, sql::Connection::Access::kWrite).execute("UPDATE searches SET message = x'ff'");
  Store store(file);
  EXPECT_THAT([&] { (void)store.searches.current_of("p"); }, throws_error(Code::kFailedPrecondition, "is damaged"));
  EXPECT_THAT([&] { add(store, "q", 1, 1); }, throws_error(Code::kFailedPrecondition, "is damaged"));
}

TEST_F(StoreTest, PendingTrialsBecomeASearchUnlessTheirOwnEnds) {
  Store store(file);
  v1::Job job;
  job.set_id(store.jobs.add(job, {}, {}));
  v1::Result so_far;
  so_far.set_job_id(job.id());
  for (const auto& [position, name] : {std::pair(0, "a"), {1, "a"}, {1, "b"}, {1, "a"}}) {
    so_far.set_problem(std::to_string(position));
    store.jobs.add_pending_trials({job.id(), position}, so_far, std::vector{timed_trial(name, 1)});
  }
  store.searches.add({}, {}, Outcome::kBenched, JobStep{job.id(), 0});
  store.jobs.put(job, false);
  EXPECT_THAT(select("SELECT problem || ' ' || outcome FROM trials"),
              testing::ElementsAre("1 cut short", "1 cut short"));
  EXPECT_THAT(store.jobs.finished_positions(job.id()), testing::ElementsAre(0));
}

TEST_F(StoreTest, RefusesANewerFormat) {
  {
    const Store store(file);
  }
  sql::Connection(file, sql::Connection::Access::kWrite).execute("PRAGMA user_version = 99");
  expect_refused_and_untouched("upgrade warptune");
}

}  // namespace
}  // namespace warptune::server
