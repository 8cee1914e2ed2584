// The cache is safe to delete: a custom kernel's files are in the database.
#include <fstream>

#include "core/base/hash.h"
#include "server/store/snapshot.h"
#include "test/server/custom_fixture.h"

namespace warptune::server {
namespace {

class CustomFilesTest : public CustomTest {
 protected:
  /// Several pieces long, and not text.
  static std::string binary_data(int mebibytes) {
    std::string data((mebibytes << 20) + 5, '\0');
    for (size_t n = 0; n < data.size(); n += 251) data[n] = static_cast<char>(n);
    return data;
  }

  [[nodiscard]] jit::Artifacts cached() const { return jit::CubinCache(options.cubin_cache).artifacts(); }

  std::string fetch(const std::string& key) { return service().get_artifact(key); }

  /// A worker reads the data from the cache.
  void require_in_checks(const std::string& key) {
    machine.check = [this, key](auto&, auto&) { std::ignore = cached().get(key); };
  }
};

TEST_F(CustomFilesTest, ASnapshotAloneCanBenchAKernelWithItsData) {
  const std::string data = binary_data(2);
  tuned(job_with_data(data));
  write_snapshot(options.database, folder / "snapshot.db");
  stop();
  std::filesystem::remove_all(options.cubin_cache);
  options.database = folder / "snapshot.db";
  require_in_checks(sha256(data));
  EXPECT_TRUE(fetch(sha256(data)) == data);
  v1::SubmitJobRequest bench = job_of({"custom kernel=k n=1000"});
  bench.set_kind(v1::JOB_KIND_BENCH);
  EXPECT_TRUE(tuned(bench).has_own());
}

TEST_F(CustomFilesTest, ASearchOutlivesTheDeletionOfTheCache) {
  machine.check = [&, is_first = true](auto&, auto&) mutable {
    if (std::exchange(is_first, false)) std::filesystem::remove_all(options.cubin_cache);
    std::ignore = cached().get(sha256("data"));
  };
  EXPECT_EQ(tuned(job_with_data("data")).tried(), 2);
}

TEST_F(CustomFilesTest, ADamagedCopyInTheCacheIsReplacedOrAskedFor) {
  tuned(kernel_job("source"));
  v1::ArtifactKeys keys;
  keys.add_keys(sha256("source"));
  keys.add_keys(service().put_artifact("sent").key());
  for (const std::string& key : keys.keys()) std::ofstream(cached().folder() / key) << "flipped";
  v1::LookupRequest request = lookup_of("custom kernel=k n=1000");
  request.mutable_capabilities()->set_launcher_level(2);
  service().lookup(request);
  EXPECT_EQ(cached().find(sha256("source")), "source");
  EXPECT_THAT(service().find_missing_artifacts(keys).keys(), testing::ElementsAre(sha256("sent")));
}

TEST_F(CustomFilesTest, TritonsTensorsLastAsLongAsTheirJobAndItsCubinsStay) {
  const std::string tensor = binary_data(17);
  machine.compiler_hangs = true;
  const int64_t id = service().submit_job(triton_job("cubin", tensor)).id();
  stop();
  std::filesystem::remove_all(options.cubin_cache);
  machine.compiler_hangs = false;
  require_in_checks(sha256(tensor));
  EXPECT_EQ(wait(id).state(), v1::Job::STATE_DONE);

  EXPECT_TRUE(eventually([&] { return !service().store().kernels.has_file(sha256(tensor)); }));
  stop();
  EXPECT_LT(std::filesystem::file_size(options.database), 1 << 20);
  std::filesystem::remove_all(options.cubin_cache);
  v1::ShowCandidateRequest show;
  show.mutable_problem()->set_text("custom kernel=t n=1000");
  show.add_forms("source");
  EXPECT_EQ(service().show_candidate(show).kernels(0).forms().at("source"), "def t(): pass");
  EXPECT_EQ(cached().find(sha256("cubin")), "cubin");
}

}  // namespace
}  // namespace warptune::server
