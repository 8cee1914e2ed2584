#include "core/base/files.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <set>

#include "core/base/output_file.h"
#include "test/scratch_folder.h"
#include "test/throws_error.h"

namespace warptune {
namespace {

namespace fs = std::filesystem;
using test::throws_error;
using testing::ElementsAre;

class FilesTest : public testing::Test {
 protected:
  fs::path put(const std::string& name, std::string_view bytes) {
    std::ofstream(folder / name, std::ios::binary) << bytes;
    return folder / name;
  }

  [[nodiscard]] std::set<std::string> names() const {
    std::set<std::string> found;
    for (const auto& entry : fs::directory_iterator(folder)) found.insert(entry.path().filename());
    return found;
  }

  test::ScratchFolder scratch;
  const fs::path folder = scratch.path();
};

TEST_F(FilesTest, OutputFollowsLinksAndKeepsTheMode) {
  const fs::path file = put("real.csv", "old");
  fs::permissions(file, fs::perms(0640));
  fs::create_symlink("real.csv", folder / "link");
  fs::create_symlink("new.csv", folder / "dangling");
  check_output(folder / "dangling");
  EXPECT_THAT(names(), ElementsAre("dangling", "link", "real.csv"));
  write_output(folder / "link", "one");
  write_output(folder / "dangling", "two");
  EXPECT_EQ(read_file(file), "one");
  EXPECT_EQ(read_file(folder / "new.csv"), "two");
  EXPECT_EQ(fs::status(file).permissions(), fs::perms(0640));
  EXPECT_THAT(names(), ElementsAre("dangling", "link", "new.csv", "real.csv"));
}

TEST_F(FilesTest, OutputNeverReplacesADatabaseOrItsFiles) {
  const std::string bytes("SQLite format 3\0rest", 20);
  const fs::path database = put("a.db", bytes);
  fs::create_symlink("a.db", folder / "soft");
  fs::create_symlink("a.db-wal", folder / "log");
  fs::create_hard_link(database, folder / "hard");
  const Descriptor appending(open(database.c_str(), O_WRONLY | O_APPEND));
  for (const std::string& name : std::vector<std::string>{"a.db", "./a.db", "soft", "hard", "log", "a.db-wal",
                                                          "a.db-shm", "a.db-journal", "a.db.lock", appending.path()}) {
    EXPECT_THAT([&] { check_output(folder / name); }, throws_error(Code::kInvalidArgument, "database")) << name;
    EXPECT_THAT([&] { write_output(folder / name, "x"); }, throws_error(Code::kInvalidArgument, "database")) << name;
  }
  EXPECT_EQ(read_file(database), bytes);
  EXPECT_THAT(names(), ElementsAre("a.db", "hard", "log", "soft"));
}

TEST_F(FilesTest, OutputGoesIntoPipesAndOpenFiles) {
  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), 0600), 0);
  const Descriptor reader(open((folder / "pipe").c_str(), O_RDONLY | O_NONBLOCK));
  write_output(folder / "pipe", "piped");
  std::string received(5, ' ');
  EXPECT_EQ(read(reader.get(), received.data(), received.size()), 5);
  EXPECT_EQ(received, "piped");

  const Descriptor redirected(open(put("log", "").c_str(), O_WRONLY));
  ASSERT_TRUE(redirected.write_all("before "));
  write_output("/dev/fd/" + std::to_string(redirected.get()), "output");
  ASSERT_TRUE(redirected.write_all(" after"));
  EXPECT_EQ(read_file(folder / "log"), "before output after");
  EXPECT_THAT([] { write_output("/dev/full", "x"); }, throws_error(Code::kResourceExhausted, "free some space"));
}

TEST_F(FilesTest, AKilledWriterLeavesTheOldFileAndNothingElse) {
  const fs::path file = put("out.csv", "old");
  const auto die_while_writing = [&] {
    OutputFile output(file);
    output.write("half");
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(die_while_writing(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(read_file(file), "old");
  EXPECT_THAT(names(), ElementsAre("out.csv"));
}

TEST_F(FilesTest, ATemporaryFolderRemovesThoseOfKilledProcessesOnly) {
  const TemporaryFolder living(folder);
  const auto die_with_a_folder = [&] {
    const TemporaryFolder lost(folder);
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(die_with_a_folder(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(names().size(), 2);
  const TemporaryFolder next(folder);
  EXPECT_THAT(names(), testing::UnorderedElementsAre(living.path().filename(), next.path().filename()));
}

TEST_F(FilesTest, InputIsReadUpToItsLimit) {
  EXPECT_EQ(read_input(put("five", "12345"), 5), "12345");
  EXPECT_THAT([&] { read_input(folder / "five", 4); }, throws_error(Code::kInvalidArgument, "limit of 4 bytes"));
  EXPECT_THAT([] { read_input("/dev/zero", 1 << 20); }, throws_error(Code::kInvalidArgument, "limit of 1 MiB"));
  EXPECT_THAT([&] { read_input(folder, 5); }, throws_error(Code::kInvalidArgument, "Is a directory"));
}

}  // namespace
}  // namespace warptune
