#include "client/rpc/embedded_server.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <fstream>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <thread>

#include "core/base/descriptor.h"
#include "core/base/fail.h"
#include "core/base/paths.h"

namespace warptune::client {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kStartLimit{30};
constexpr std::chrono::milliseconds kProbeInterval{2};
constexpr std::chrono::milliseconds kFirstRestartPause{100};
constexpr uintmax_t kLogLimitBytes = 1 << 20;

bool accepts_connections(const fs::path& socket_file) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socket_file.native().copy(address.sun_path, sizeof address.sun_path - 1);
  const Descriptor probe(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!probe) fail(Code::kResourceExhausted, "cannot open a socket: {}", error_text());
  return connect(probe.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) == 0 || errno == EAGAIN;
}

/// Starts a program that shares no session, descriptor or signal state with this process. Unlike fork, posix_spawn is
/// cheap and safe in a process that holds a CUDA context.
pid_t spawn_detached(char* const* arguments, const fs::path& log, int log_flags) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, log.c_str(), log_flags, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigset_t signals;
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

  pid_t pid = 0;
  const int error = posix_spawn(&pid, arguments[0], &files, &attributes, arguments, environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) {
    fail(Code::kFailedPrecondition, "cannot start {} with its log in {}: {}", arguments[0], log.native(),
         error_text(error));
  }
  return pid;
}

/// A server that was started to own the database. The process outlives this object.
class ServerProcess {
 public:
  ServerProcess(const fs::path& database, bool may_stand_in, fs::path log) : log_(std::move(log)) {
    std::error_code absent;
    const uintmax_t logged = fs::file_size(log_, absent);
    const bool keep = !absent && logged < kLogLimitBytes;
    log_start_ = keep ? static_cast<std::streamoff>(logged) : 0;

    std::array<std::string, 5> words{program_path("warptuned"), "--embedded", "--db", database, "--stand-in"};
    const std::array<char*, 6> arguments{
        words[0].data(), words[1].data(), words[2].data(), words[3].data(), may_stand_in ? words[4].data() : nullptr,
        nullptr};
    const pid_t pid = spawn_detached(arguments.data(), log_, O_WRONLY | O_CREAT | O_APPEND | (keep ? 0 : O_TRUNC));

    // The thread leaves no zombie behind, however long this process outlives the server.
    std::thread([pid, result = status_] {
      int status = 0;
      TEMP_FAILURE_RETRY(waitpid(pid, &status, 0));
      result->store(status);
    }).detach();
  }

  /// Whether it has ended, as it does when another server owns the database. Throws if it failed.
  [[nodiscard]] bool has_exited() const {
    const int status = status_->load();
    if (status == kRunning) return false;
    if (status == 0) return true;
    if (WIFSIGNALED(status)) {
      fail(Code::kUnavailable, "the embedded server was ended by signal {}; its log is {}", WTERMSIG(status),
           log_.native());
    }
    fail(WEXITSTATUS(status) == kBadInputStatus ? Code::kInvalidArgument : Code::kFailedPrecondition,
         "the embedded server could not start: {}", last_log_line());
  }

 private:
  static constexpr int kRunning = -1;
  static constexpr int kBadInputStatus = 2;

  [[nodiscard]] std::string last_log_line() const {
    std::string last = "it logged nothing in " + log_.native();
    std::ifstream file(log_);
    file.seekg(log_start_);
    for (std::string line; std::getline(file, line);) {
      if (!line.empty()) last = line;
    }
    return last;
  }

  fs::path log_;
  std::streamoff log_start_ = 0;
  std::shared_ptr<std::atomic<int>> status_ = std::make_shared<std::atomic<int>>(kRunning);
};

}  // namespace

bool needs_stand_in(const fs::path& database, Intent intent) {
  return intent != Intent::kStore && access(database.c_str(), F_OK) != 0 && errno == ENOENT;
}

fs::path ensure_embedded_server(const fs::path& database, Intent intent) {
  using Clock = std::chrono::steady_clock;
  fs::path owners_socket = socket_path(database);
  const fs::path log = fs::path(owners_socket).replace_extension(".log");
  const Clock::time_point deadline = Clock::now() + kStartLimit;

  std::optional<ServerProcess> server;
  Clock::time_point next_start;
  std::chrono::milliseconds pause = kFirstRestartPause;
  while (!accepts_connections(owners_socket)) {
    const bool may_stand_in = intent == Intent::kList || needs_stand_in(database, intent);
    if (may_stand_in) {
      if (fs::path socket = socket_path(stand_in_path(database)); accepts_connections(socket)) return socket;
    }
    const Clock::time_point now = Clock::now();
    if (now > deadline) {
      fail(Code::kUnavailable, "the server that owns {} does not answer; stop it, or name its address (see {})",
           database.native(), log.native());
    }
    // The server that held the database may be about to listen, or may have been shutting down.
    if (!server || (server->has_exited() && now > next_start)) {
      server.emplace(database, may_stand_in, log);
      next_start = now + pause;
      pause *= 2;
    }
    std::this_thread::sleep_for(kProbeInterval);
  }
  return owners_socket;
}

}  // namespace warptune::client
