#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <fstream>
#include <map>
#include <optional>

#include "core/base/hash.h"
#include "core/base/paths.h"
#include "core/base/shared_library.h"
#include "core/base/trim.h"
#include "test/scratch_folder.h"
#include "test/throws_error.h"

namespace warptune {
namespace {

namespace fs = std::filesystem;
using test::throws_error;

TEST(Hash, IsSha256InHex) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

class SupportTest : public testing::Test {
 protected:
  ~SupportTest() override {
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set(const std::string& name, const std::string& value) {
    const char* before = getenv(name.c_str());
    saved_.try_emplace(name, before != nullptr ? std::optional<std::string>(before) : std::nullopt);
    setenv(name.c_str(), value.c_str(), 1);
  }

  fs::path install(const fs::path& file) {
    fs::create_directories((folder_ / file).parent_path());
    fs::copy_file(FAKE_CUDA_LIBRARY, folder_ / file);
    return folder_ / file;
  }

  static SharedLibrary open(std::initializer_list<std::string_view> names) { return {names, "the fake", "install it"}; }

  test::ScratchFolder folder_;

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

TEST_F(SupportTest, HashesAsTheStandardSays) {
  EXPECT_EQ(sha256("abc"), "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(sha256({}), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
}

TEST_F(SupportTest, DatabaseIsTheFlagThenTheVariableThenTheDataFolder) {
  set("HOME", folder_.path());
  set("WARPTUNE_DB", "");
  set("XDG_DATA_HOME", "not/absolute");
  EXPECT_EQ(database_path(""), folder_ / ".local/share/warptune/results.db");
  set("XDG_DATA_HOME", folder_ / "data");
  EXPECT_EQ(database_path(""), folder_ / "data/warptune/results.db");
  set("WARPTUNE_DB", folder_ / "mine.db");
  EXPECT_EQ(database_path(""), folder_ / "mine.db");
  EXPECT_EQ(database_path("flag.db"), fs::current_path() / "flag.db");
}

TEST_F(SupportTest, LinksToADatabaseResolveEvenBeforeItExists) {
  fs::create_directory(folder_ / "real");
  fs::create_symlink("real", folder_ / "alias");
  fs::create_symlink("alias/results.db", folder_ / "link.db");
  EXPECT_EQ(database_path((folder_ / "link.db").string()), folder_ / "real/results.db");

  fs::create_symlink("loop.db", folder_ / "loop.db");
  EXPECT_THAT([&] { database_path((folder_ / "loop.db").string()); }, throws_error(Code::kInvalidArgument, "loop.db"));
}

TEST_F(SupportTest, CacheIsTheVariableThenTheCacheFolder) {
  set("WARPTUNE_CACHE", "");
  set("XDG_CACHE_HOME", folder_.path());
  EXPECT_EQ(cache_path(), folder_ / "warptune");
  set("WARPTUNE_CACHE", folder_ / "mine");
  EXPECT_EQ(cache_path(), folder_ / "mine");
}

TEST_F(SupportTest, SocketIsShortPrivateAndTheSameInAnyEnvironment) {
  const fs::path database = folder_ / std::string(200, 'x') / "results.db";
  const fs::path socket = socket_path(database);
  EXPECT_LT(socket.string().size(), sizeof(sockaddr_un::sun_path));
  EXPECT_EQ(fs::status(socket.parent_path()).permissions(), fs::perms::owner_all);
  EXPECT_NE(socket_path(folder_ / "other.db"), socket);
  for (const char* name : {"TMPDIR", "XDG_RUNTIME_DIR", "HOME"}) set(name, folder_.path());
  EXPECT_EQ(socket_path(database), socket);
}

TEST_F(SupportTest, APrivateFolderIsFoundThoughItsNameIsTaken) {
  const fs::path shared = folder_ / "tmp", taken = shared / ("warptune-" + std::to_string(geteuid()));
  fs::create_directories(taken);
  fs::permissions(taken, fs::perms::all);
  fs::create_symlink(folder_.path(), taken.string() + ".1");
  const fs::path chosen = private_folder_in(shared);
  EXPECT_EQ(chosen, taken.string() + ".2");
  EXPECT_EQ(fs::status(chosen).permissions(), fs::perms::owner_all);
  fs::remove(taken);
  EXPECT_EQ(private_folder_in(shared), chosen);
}

TEST_F(SupportTest, FindsAProgramBesideThisOne) {
  EXPECT_EQ(program_path("base_test"), fs::read_symlink("/proc/self/exe"));
  EXPECT_THAT([] { program_path("absent"); }, throws_error(Code::kFailedPrecondition, "absent is missing"));
}

TEST_F(SupportTest, ChosenCudaWinsOverAnEarlierNameInTheToolkit) {
  set("CUDA_HOME", folder_ / "toolkit");
  const fs::path newer = install("toolkit/targets/x86_64-linux/lib/libfake.so.13");
  const fs::path older = install("chosen/lib64/libfake.so.12");
  EXPECT_EQ(open({"libfake.so.13", "libfake.so.12"}).file(), newer);
  set("WARPTUNE_CUDA", folder_ / "chosen");
  EXPECT_EQ(open({"libfake.so.13", "libfake.so.12"}).file(), older);
}

TEST_F(SupportTest, FindsTheWheelsOfAVirtualenvAndOfThePythonOnPath) {
  set("VIRTUAL_ENV", folder_ / "active");
  const fs::path in_active = install("active/lib/python3.12/site-packages/nvidia/cu13/lib/libactive.so");
  EXPECT_EQ(open({"libactive.so"}).file(), in_active);

  set("PATH", "/nowhere::" + (folder_ / "env/bin").string());
  fs::permissions(install("env/bin/python3"), fs::perms::owner_all);
  const fs::path on_path = install("env/lib/python3.10/site-packages/nvidia/cublas/lib/libonpath.so");
  EXPECT_EQ(open({"libonpath.so"}).file(), on_path);
}

TEST_F(SupportTest, ADriverForCuda12GetsOnlyCuda12) {
  set("WARPTUNE_CUDA", folder_.path());
  fs::copy_file(FAKE_DRIVER, folder_ / "libcuda.so.1");
  const fs::path newer = install("libboth.so.13");
  const fs::path older = install("libboth.so.12");
  install("libnewer.so.13");
  const auto chosen = [](std::string_view stem) { return open_for_driver(stem, "the fake", "fake", "wait").file(); };

  set("FAKE_CUDA", "13000");
  EXPECT_EQ(chosen("libboth"), newer);
  set("FAKE_CUDA", "12040");
  EXPECT_EQ(chosen("libboth"), older);
  EXPECT_THAT([&] { chosen("libnewer"); }, throws_error(Code::kFailedPrecondition, "pip install fake-cu12"));
}

TEST_F(SupportTest, TrimsACacheOfItsOldestEntriesAlone) {
  const auto make = [&](const std::string& name, time_t hours_ago) {
    std::ofstream(folder_ / name) << std::string(100, 'x');
    const timespec then{std::time(nullptr) - 3600 * hours_ago};
    EXPECT_EQ(utimensat(AT_FDCWD, (folder_ / name).c_str(), std::array{then, then}.data(), 0), 0);
    return folder_ / name;
  };
  const std::array files{make(sha256("oldest"), 3), make(sha256("old"), 2), make(sha256("new"), 0), make("notes", 9)};
  const auto present = [&] {
    return std::ranges::count_if(files, [](const fs::path& file) { return fs::exists(file); });
  };
  trim_cache(folder_.path(), 300);
  EXPECT_EQ(present(), 4);
  trim_cache(folder_.path(), 250);
  EXPECT_TRUE(present() == 3 && !fs::exists(files[0]));
  trim_cache(folder_.path(), 0);
  EXPECT_TRUE(present() == 2 && fs::exists(files[2]) && fs::exists(files[3]));
}

TEST_F(SupportTest, NeverTakesAStub) {
  set("WARPTUNE_CUDA", folder_.path());
  fs::create_symlink(install("lib/stubs/libdriver.so"), folder_ / "lib/libdriver.so.1");
  EXPECT_THAT([] { open({"libdriver.so.1"}); },
              throws_error(Code::kFailedPrecondition, "cannot find the fake (libdriver.so.1); install it"));
}

TEST_F(SupportTest, SaysWhyALibraryIsOfNoUse) {
  set("WARPTUNE_CUDA", folder_.path());
  std::ofstream(folder_ / "libbroken.so") << "not a library";
  EXPECT_THAT([] { open({"libbroken.so"}); }, throws_error(Code::kFailedPrecondition, "cannot open the fake"));

  install("libold.so");
  const SharedLibrary old = open({"libold.so"});
  EXPECT_EQ(old.function<int()>("fake_version")(), 13);
  EXPECT_THAT([&] { old.function<int()>("newer"); }, throws_error(Code::kFailedPrecondition, "too old to have newer"));
}

}  // namespace
}  // namespace warptune
