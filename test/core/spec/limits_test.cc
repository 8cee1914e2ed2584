#include "core/spec/limits.h"

#include <sys/stat.h>

#include "core/base/files.h"
#include "core/spec/files/spec.h"
#include "core/spec/formula.h"
#include "test/scratch_folder.h"
#include "test/throws_error.h"

namespace warptune::spec {
namespace {

std::string times(int count, std::string_view pattern) {
  std::string text;
  for (int n = 0; n < count; ++n) text += fmt::format(fmt::runtime(pattern), n);
  return text;
}

TEST(FormulaLimits, BoundItsSizeAndItsWork) {
  for (const auto& [text, words] : std::initializer_list<std::pair<std::string, const char*>>{
           {"'" + std::string(70'000, 'x') + "'", "shorten it to 65536"},
           {times(3000, "1 + ") + "1", "more than 4096 words"},
           {times(30, "[[x, x, x, x] for x in ") + "[1]" + times(30, "]"), "too long"},
           {"[" + times(1000, "i + ") + "1 for i in range(100000)]", "too long"},
           {"['" + std::string(60'000, 'x') + "' for i in range(100000)]", "too long"},
           {"[[i in all for i in all] for all in [range(100000)]]", "too long"}}) {
    EXPECT_THAT([&text = text] { return HostFormula(text)({}).text(); },
                testing::AllOf(test::throws_error(Code::kInvalidArgument, words),
                               testing::ThrowsMessage<Error>(testing::SizeIs(testing::Lt(400)))))
        << text.substr(0, 80);
  }
}

TEST(FormulaLimits, LeaveRoomForTheLongestList) {
  EXPECT_EQ(HostFormula("len([32 * i + 1 for i in range(100000) if i >= 0])").integer({}), 100'000);
  EXPECT_EQ(HostFormula("range(100000) in [[i] for i in range(100000)]").integer({}), 0);
  EXPECT_EQ(HostFormula("max([[9], [10], [10, 0]])")({}).text(), "[10, 0]");
}

class SpecLimits : public testing::Test {
 protected:
  SpecLimits() { write("k.cu", ""); }

  void write(const std::string& path, const std::string& text) { ASSERT_FALSE(write_atomically(folder / path, text)); }

  void expect_refused(const std::string& name, const std::string& text, const std::string& words) {
    write(name, text);
    EXPECT_THAT([&] { problems_of(read_spec(folder / name), ""); }, test::throws_error(Code::kInvalidArgument, words));
  }

  const test::ScratchFolder folder;
  const std::string source = "source = 'k.cu'\n";
};

TEST_F(SpecLimits, BoundTheSpec) {
  expect_refused("k.toml", std::string(kLargestSpec + 1, '\n'), "k.toml is larger than 1 MiB");
  expect_refused("k.toml", times(400'000, "a.") + "a = 1", "more than 10000 dots");
  expect_refused("k.toml", times(10'000, "a.") + "a = 1", "unknown key 'a'");
  expect_refused("k.toml", source + "[parameters]\n" + times(129, "P{} = [1]\n"), "more than 128 parameters");
  expect_refused("k.toml", source + "constraints = [" + times(1025, "1,") + "]", "more than 1024 constraints");
  expect_refused("k.toml", source + "reference = '" + times(2000, "{{1}}") + "'", "longer than 4096 bytes");
  expect_refused("k.json",
                 R"({"KernelSpecification": {"KernelName": )" + times(400'000, "[") + times(400'000, "]") + "}}",
                 "more than 64 levels");
}

TEST_F(SpecLimits, BoundItsFiles) {
  std::filesystem::resize_file(folder / "k.cu", kLargestSource + 1);
  expect_refused("k.toml", source, "k.cu is larger than 16 MiB");

  ASSERT_EQ(mkfifo((folder / "pipe").c_str(), S_IRWXU), 0);
  expect_refused("k.toml", "source = 'pipe'", "not a plain file");

  // Through two links to its own folder, a file has 2^40 names.
  for (const char* link : {"a", "b"}) std::filesystem::create_directory_symlink(".", folder / link);
  write("k.cu", "#include \"a/k.cu\"\n#include \"b/k.cu\"\n");
  expect_refused("k.toml", source, "more than 4096 sources and headers");
}

}  // namespace
}  // namespace warptune::spec
