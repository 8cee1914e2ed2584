#include "core/base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>

#include "core/base/fail.h"

namespace warptune {

ProgramOutcome run_program(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail(Code::kResourceExhausted, "cannot make a pipe for {}", command.front());
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int output : {STDOUT_FILENO, STDERR_FILENO}) posix_spawn_file_actions_adddup2(&actions, ends[1], output);
  posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });
  pid_t pid = 0;
  const int error = posix_spawn(&pid, argv.front(), &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);

  ProgramOutcome outcome;
  std::array<char, 65536> block{};
  for (ssize_t size = 0; (size = TEMP_FAILURE_RETRY(read(ends[0], block.data(), block.size()))) > 0;)
    outcome.output.append(block.data(), size);
  close(ends[0]);
  if (error != 0)
    fail(Code::kFailedPrecondition, "cannot start {}: {}", command.front(), std::generic_category().message(error));
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
  outcome.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0;
  outcome.was_killed = WIFSIGNALED(status);
  return outcome;
}

}  // namespace warptune
