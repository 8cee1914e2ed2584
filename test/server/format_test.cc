// A database that a server of format 2 made on the fake machine. Its searches, in order:
//   1, 2  kSmall, tuned for time and then for energy      3  kLarge, imported
//   4     the custom kernel k, with the file "data"       5  the Triton kernel t
//   6     kOther, whose winner then failed the bench 7
// Job 7 had not ended: it tunes k at n=7 for energy, with the file "more data".
#include "core/base/hash.h"
#include "core/base/process.h"
#include "server/store/snapshot.h"
#include "server/store/sqlite.h"
#include "test/server/custom_fixture.h"

namespace warptune::server {
namespace {

class FormatTest : public CustomTest {
 protected:
  static constexpr const char* kOther = "gemm m=64 n=64 k=64 dtype=f16";

  FormatTest() {
    std::filesystem::copy_file("test/data/fake_machine_format_2.db.gz", folder / "results.db.gz");
    EXPECT_TRUE(run_program({"/bin/gzip", "-d", folder / "results.db.gz"}).succeeded);
    options.embedded = true;  // It resumes no job by itself.
  }

  /// The first column of each row.
  std::vector<std::string> select(const char* query) {
    sql::Connection db(options.database, sql::Connection::Access::kRead);
    std::vector<std::string> column;
    for (sql::Rows rows = db.query(query); rows.next();) column.push_back(rows.text(0));
    return column;
  }

  v1::LookupResponse ask(const std::string& line) { return service().lookup(lookup_of(line.c_str())); }
};

TEST_F(FormatTest, NothingIsLostAndEnergyResultsGetTheirOwnKey) {
  const char* trials = "SELECT printf('%d %s %s %s', result_id, config, time_us, failure) FROM trials ORDER BY 1";
  const std::vector<std::string> before = select(trials);
  const std::vector<std::string> winners = select("SELECT config FROM searches WHERE id <= 2 ORDER BY id");
  EXPECT_EQ(check_database(options.database).format, 2);
  service();
  EXPECT_EQ(check_database(options.database).format, 3);
  EXPECT_EQ(select(trials), before);
  EXPECT_THAT(select("SELECT printf('%d %s', result_id, imported_by) FROM best ORDER BY 1"),
              testing::ElementsAre("1 ", "2 ", "3 unknown", "4 ", "5 ", "6 "));

  ASSERT_NE(winners.at(0), winners.at(1));
  EXPECT_EQ(ask(kSmall).config(), winners[0]);
  EXPECT_EQ(ask(std::string(kSmall) + " objective=energy").config(), winners[1]);
  EXPECT_EQ(ask("gemm m=17 n=256 k=256 dtype=bf16 b=col").neighbour().time_us(), ask(kSmall).time_us());
  EXPECT_TRUE(ask(kLarge).imported());
  EXPECT_NE(ask(kOther).source(), v1::LookupResponse::SOURCE_EXACT);
  EXPECT_EQ(ask("custom kernel=t n=1000").config(), "B=1");
  EXPECT_TRUE(eventually([&] { return is_cached(kSmall, machine.gpus[0].device); }));
}

TEST_F(FormatTest, AnUpgradedDatabaseHasTheTablesOfANewOne) {
  const char* layout =
      "SELECT printf('%s %d %s %s %d %s %d', m.name, cid, c.name, c.type, \"notnull\", dflt_value, pk)"
      " FROM sqlite_master AS m, pragma_table_info(m.name) AS c"
      " UNION SELECT printf('%s %s %s', name, tbl_name, sql) FROM sqlite_master WHERE type != 'table'";
  service();
  const std::vector<std::string> upgraded = select(layout);
  stop();
  options.database = folder / "new.db";
  service();
  EXPECT_EQ(select(layout), upgraded);
}

TEST_F(FormatTest, TheFilesInTheCacheMoveIntoTheDatabase) {
  const jit::Artifacts cached = jit::CubinCache(options.cubin_cache).artifacts();
  service();  // One without that cache does no harm.
  stop();
  for (const char* file : {"data", "more data", "cubin", "tensor"}) cached.put(file);
  service();
  stop();
  std::filesystem::remove_all(options.cubin_cache);
  for (const char* file : {"source", "data", "more data", "cubin"})
    EXPECT_EQ(service().store().kernels.file(sha256(file)), file);
  EXPECT_FALSE(service().store().kernels.has_file(sha256("tensor")));
  EXPECT_EQ(wait(7).results().at(0).problem(), "custom kernel=k n=7 objective=energy");
  EXPECT_EQ(check_database(options.database).unfinished_jobs, 0);
}

TEST_F(FormatTest, CopiesThatAreUpgradedApartHaveOneIdentity) {
  std::filesystem::copy_file(options.database, folder / "copy.db");
  service();
  const std::vector<std::string> identity = select("SELECT id FROM identity");
  stop();
  options.database = folder / "copy.db";
  service();
  EXPECT_EQ(select("SELECT id FROM identity"), identity);
}

}  // namespace
}  // namespace warptune::server
