// `warptune capture`: runs a program whose Python processes log their problems, and merges the logs.
// client/python/warptune/_capture.py is the other half.
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/cli/programs.h"
#include "core/base/environment.h"
#include "core/base/fail.h"
#include "core/base/files.h"
#include "core/base/output_file.h"
#include "core/problem/problem.h"
#include "core/problem/problem_list.h"

namespace warptune::cli {
namespace {

/// Python runs a module named sitecustomize as it starts.
void set_up_python(const std::filesystem::path& logs) {
  const std::string code = python_import_of("_capture") + "_capture.start(os.path.dirname(__file__))\n";
  if (const std::error_code error = write_atomically(logs / "sitecustomize.py", code))
    fail(Code::kFailedPrecondition, "cannot write in {}: {}", logs.native(), error.message());
  const std::string path = environment_variable("PYTHONPATH");
  setenv("PYTHONPATH", (logs.native() + (path.empty() ? "" : ":") + path).c_str(), 1);
}

volatile std::sig_atomic_t captured_program = 0;

/// Returns the program's status as waitpid gives it. A signal that would end this process ends the program instead.
int run_captured(std::vector<std::string> words) {
  pid_t pid = 0;
  if (const int error = posix_spawnp(&pid, words[0].c_str(), nullptr, nullptr, argv_of(words).data(), environ))
    fail(Code::kInvalidArgument, "cannot start {}: {}", words[0], error_text(error));
  captured_program = pid;
  std::signal(SIGINT, SIG_IGN);  // A terminal sends SIGINT to the program too.
  std::signal(SIGTERM, [](int number) { kill(captured_program, number); });
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  std::signal(SIGINT, SIG_DFL);
  std::signal(SIGTERM, SIG_DFL);
  return status;
}

/// Each process has a file, with a count and a problem on each line.
std::vector<v1::Problem> logged_problems(const std::filesystem::path& logs) {
  ProblemList problems;
  for (const auto& entry : std::filesystem::directory_iterator(logs)) {
    if (entry.path().extension() != ".calls") continue;
    std::ifstream file(entry.path());
    std::string line;
    for (int64_t count = 0; file >> count && std::getline(file >> std::ws, line);) {
      try {
        v1::Problem problem = parse_problem(line);
        problem.set_count(count);
        problems.add(std::move(problem));
      } catch (const Error& error) {
        print_remark(fmt::format("left out {}: {}", line, error.what()));
      }
    }
  }
  return std::move(problems).take();
}

}  // namespace

ExitStatus run_capture(const Options& options) {
  check_output(options.file);

  const TemporaryFolder logs(std::filesystem::absolute(std::filesystem::temp_directory_path()));
  set_up_python(logs.path());
  const int status = run_captured(options.words);

  std::vector<v1::Problem> problems = logged_problems(logs.path());
  if (!problems.empty()) {
    std::ranges::stable_sort(problems, std::greater(), [](const v1::Problem& problem) {
      return flops_of(problem) * static_cast<double>(problem.count());
    });
    std::string text;
    for (const v1::Problem& problem : problems) text += fmt::format("{} count={}\n", problem.text(), problem.count());
    write_output(options.file, text);
    print_remark(fmt::format("{} in {}", counted(problems.size(), "problem"), options.file));
  }
  if (WIFSIGNALED(status)) fail(Code::kCancelled, "{} was ended by signal {}", options.words[0], WTERMSIG(status));
  if (status != 0) fail(Code::kCancelled, "{} ended with status {}", options.words[0], WEXITSTATUS(status));
  if (problems.empty()) {
    fail(Code::kFailedPrecondition,
         "{} ran no product or convolution in PyTorch; if it should have, run Python without -E, -I and -S",
         options.words[0]);
  }
  return kDone;
}

}  // namespace warptune::cli
