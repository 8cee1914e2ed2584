// Which copies of the libraries a job races.
#include <fstream>

#include "test/library_candidate.h"
#include "test/server/fixture.h"

namespace warptune::server {
namespace {

using testing::ElementsAre;

class LibrariesTest : public ServerFixture {
 protected:
  using Files = std::vector<std::string>;

  LibrariesTest() {
    machine.add_gpu("h100");
    machine.library_copies = {copy_of(130000, "/system"), copy_of(130100, "/wheel")};
    machine.load = [this](const Files& files) {
      EXPECT_EQ(machine.benches_alive, 0);
      loaded.push_back(files);
      machine.libraries = {test::library_candidate(1)};
      if (files == Files{"/wheel"}) machine.libraries[0].set_library_version(130100);
    };
  }
  ~LibrariesTest() override { stop(); }

  static v1::Library copy_of(uint64_t version, const std::string& file = "") {
    v1::Library library;
    library.set_family("cublaslt");
    library.set_version(version);
    library.set_file(file);
    return library;
  }

  v1::Job tune_with(const v1::Library& library, const char* problem = kSmall) {
    v1::SubmitJobRequest request = job_of({problem});
    *request.add_libraries() = library;
    return run(request);
  }

  uint64_t stored_version() {
    return service().list_results({}).results().at(0).library().candidate().library_version();
  }

  std::vector<Files> loaded;
};

TEST_F(LibrariesTest, AWorkerIsReplacedOnlyForAnotherVersion) {
  for (const uint64_t version : {130100, 130100, 130000}) EXPECT_EQ(tune_with(copy_of(version)).warning(), "");
  run(job_of({kSmall}));
  EXPECT_THAT(loaded, ElementsAre(Files{"/wheel"}, Files{"/system"}));
}

TEST_F(LibrariesTest, ARequestsFileIsTakenIfItExists) {
  const std::string file = folder / "libcublasLt.so.13";
  tune_with(copy_of(130100, file));
  std::ofstream(file) << "code";
  EXPECT_EQ(tune_with(copy_of(130200, file)).warning(), "");
  EXPECT_THAT(loaded, ElementsAre(Files{"/wheel"}, Files{file}));
}

TEST_F(LibrariesTest, AMissingVersionIsNamedIfAProblemWouldRaceIt) {
  const v1::Job job = tune_with(copy_of(120803));
  EXPECT_EQ(job.state(), v1::Job::STATE_DONE);
  EXPECT_THAT(job.warning(), HasSubstr("has cuBLASLt 12.8.3 and the server has only 13.0.0 and 13.1.0"));
  machine.library_copies.clear();
  stop();
  EXPECT_EQ(service().get_job(job.id()).warning(), job.warning());
  EXPECT_EQ(tune_with(copy_of(120803), "elementwise shape=64x64 dtype=f16 expr=x+y").warning(), "");
}

TEST_F(LibrariesTest, AResultOfAnotherVersionIsReplacedEvenByADisturbedOne) {
  tune_with(copy_of(130000));
  EXPECT_EQ(stored_version(), 130000);
  machine.is_shared = true;
  tune_with(copy_of(130100));
  EXPECT_EQ(stored_version(), 130100);
}

TEST_F(LibrariesTest, ALibrarysWinnerComesWithTheKernelsThatPrepareItsOperands) {
  constexpr const char* kRounded = "gemm m=64 n=256 k=256 packed=e4m3 activations=e4m3 dtype=bf16";
  tune_with(copy_of(130100), kRounded);
  v1::Result result = service().list_results({}).results().at(0);
  ASSERT_TRUE(result.has_own() && result.has_library());
  stop();
  result.mutable_library()->mutable_timing()->set_median_us(result.own().timing().median_us() / 2);
  Store(options.database).searches.add(result, {}, Outcome::kTuned);

  v1::LookupRequest request = launch_lookup_of(kRounded, "h100");
  (*request.mutable_capabilities()->mutable_library_versions())["cublaslt"] = 130100;
  const v1::LookupResponse served = service().lookup(request);
  EXPECT_TRUE(served.checked());
  ASSERT_EQ(served.launch().steps_size(), 3);
  EXPECT_TRUE(served.launch().steps(2).library().cublaslt().a().has_scaled());
  request.mutable_capabilities()->set_launcher_level(3);  // It would take the copies for tensors.
  EXPECT_EQ(service().lookup(request).family(), result.own().candidate().family());
}

TEST_F(LibrariesTest, AMissRacesTheVersionOfItsClient) {
  options.tune_misses = true;
  options.miss_interval = std::chrono::milliseconds(5);
  v1::LookupRequest request = launch_lookup_of(kSmall, "h100");
  (*request.mutable_capabilities()->mutable_library_versions())["cublaslt"] = 130100;
  service().lookup(request);
  ASSERT_TRUE(eventually([&] { return !service().list_results({}).results().empty(); }));
  EXPECT_EQ(stored_version(), 130100);
}

}  // namespace
}  // namespace warptune::server
