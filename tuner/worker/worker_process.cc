#include "tuner/worker/worker_process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>
#include <thread>
#include <utility>

#include "core/base/fail.h"

namespace warptune::tuner {
namespace {

constexpr std::chrono::seconds kStartLimit{60};
constexpr std::chrono::seconds kExitLimit{20};

Deadline deadline_after(std::chrono::duration<double> limit) {
  const std::chrono::duration<double> far_off = std::chrono::years(1);
  return std::chrono::steady_clock::now() + std::chrono::duration_cast<Deadline::duration>(std::min(limit, far_off));
}

/// Returns an errno. The child gets `socket` and stderr, and no other descriptor: the database's lock is among them.
int spawn_with_socket(pid_t& pid, std::vector<std::string>& command, int socket) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, socket, kWorkerSocket);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawn_file_actions_addclosefrom_np(&actions, kWorkerSocket + 1);

  // In a process group of its own, a Ctrl-C reaches the server alone, which then ends its workers in good order.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);

  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });
  const int error = posix_spawn(&pid, argv.front(), &actions, &attributes, argv.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

WorkerProcess::WorkerProcess(std::filesystem::path program, std::vector<std::string> arguments)
    : program_(std::move(program)) {
  arguments.insert(arguments.begin(), program_);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail(Code::kResourceExhausted, "cannot make a socket for a worker: {}", error_text());
  }
  channel_.emplace(ends[0]);
  const int error = spawn_with_socket(pid_, arguments, ends[1]);
  close(ends[1]);
  if (error != 0) fail(Code::kFailedPrecondition, "cannot start {}: {}", program_.string(), error_text(error));
}

WorkerProcess::~WorkerProcess() { end(); }

wire::Reply WorkerProcess::call(const wire::Request& request, std::chrono::duration<double> limit) {
  if (!greeted_) await_greeting();
  const Deadline deadline = deadline_after(limit);
  wire::Reply reply;
  expect_done(channel_->send(request, deadline), limit);
  expect_done(channel_->receive(reply, deadline), limit);
  if (reply.error() != 0) throw Error(static_cast<Code>(reply.error()), reply.reason());
  return reply;
}

bool WorkerProcess::alive() const { return pid_ != 0 && !channel_->closes_by(std::chrono::steady_clock::now()); }

void WorkerProcess::end() {
  if (pid_ == 0) return;
  kill(-pid_, SIGKILL);  // Its group, which may hold an nvcc.
  if (reap(kExitLimit)) return;
  // It is stuck in the driver. That must not hang the server, nor leave a zombie if it does end.
  std::thread([pid = std::exchange(pid_, 0)] { waitpid(pid, nullptr, 0); }).detach();
}

void WorkerProcess::await_greeting() {
  wire::Reply greeting;
  try {
    expect_done(channel_->receive(greeting, deadline_after(kStartLimit)), kStartLimit);
    greeted_ = true;
  } catch (const WorkerLost& lost) {
    fail(Code::kFailedPrecondition, "{} did not start ({}); run it by hand to see why", program_.string(),
         lost.kind == v1::Failure::KIND_TIMEOUT ? "it stayed silent" : lost.what());
  }
}

std::optional<int> WorkerProcess::reap(std::chrono::seconds timeout) {
  const Deadline deadline = deadline_after(timeout);
  int status = 0;
  while (pid_ != 0 && waitpid(pid_, &status, WNOHANG) == 0) {
    if (std::chrono::steady_clock::now() > deadline) return std::nullopt;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  pid_ = 0;
  return status;
}

void WorkerProcess::expect_done(Channel::Outcome outcome, std::chrono::duration<double> limit) {
  if (outcome == Channel::Outcome::kDone) return;
  const std::optional<int> status = outcome == Channel::Outcome::kClosed ? reap(kExitLimit) : std::nullopt;
  end();
  if (outcome == Channel::Outcome::kLate)
    throw WorkerLost(v1::Failure::KIND_TIMEOUT, fmt::format("the worker gave no answer in {:.1f} s", limit.count()));
  if (!status) throw WorkerLost(v1::Failure::KIND_CRASH, "the worker hung up");
  if (!WIFSIGNALED(*status))
    throw WorkerLost(v1::Failure::KIND_CRASH, fmt::format("the worker exited with status {}", WEXITSTATUS(*status)));
  const int signal = WTERMSIG(*status);
  if (signal == SIGKILL || signal == SIGTERM || signal == SIGINT || signal == SIGHUP) {
    throw WorkerKilled(
        Code::kUnavailable,
        fmt::format("the worker was killed from outside by signal {}; is the host short of memory?", signal));
  }
  throw WorkerLost(v1::Failure::KIND_CRASH,
                   fmt::format("the worker died of signal {} ({})", signal, strsignal(signal)));
}

}  // namespace warptune::tuner
