#include "server/ownership.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <climits>
#include <sstream>
#include <system_error>
#include <thread>

#include "kernels/support/fail.h"
#include "kernels/support/paths.h"
#include "server/store/disk.h"
#include "server/ticker.h"

namespace warptune::server {
namespace {

constexpr std::chrono::seconds kHeartbeat{10}, kSilenceOfTheDead{60};

std::string this_host() {
  std::array<char, HOST_NAME_MAX + 1> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

/// What a lock file says. All is empty if it says nothing.
struct Owner {
  explicit Owner(const std::string& text) { std::istringstream(text) >> pid >> kind >> host; }

  std::string pid, kind, host;
};

[[noreturn]] void fail_on_lock(std::string_view action, const std::filesystem::path& path, int error) {
  fail(Code::kFailedPrecondition, "cannot {} {}: {}; name a database elsewhere with --db", action, path.string(),
       std::generic_category().message(error));
}

std::filesystem::path with_its_folder(const std::filesystem::path& file) {
  std::error_code error;
  if (std::filesystem::is_directory(file, error)) fail_on_lock("use", file, EISDIR);
  std::filesystem::create_directories(file.parent_path(), error);
  if (error) fail_on_lock("make", file.parent_path(), error.value());
  return file;
}

bool somebody_listens(const std::filesystem::path& socket) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socket.string().copy(address.sun_path, sizeof(address.sun_path) - 1);
  const int descriptor = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const bool connected = connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
  close(descriptor);
  return connected;
}

}  // namespace

LockFile::LockFile(std::filesystem::path path) : path_(std::move(path)) { open_file(); }

LockFile::~LockFile() { close(descriptor_); }

void LockFile::open_file() {
  constexpr int kFlags = O_RDWR | O_CREAT | O_CLOEXEC;
  descriptor_ = open(path_.c_str(), kFlags | O_EXCL, 0666);
  is_new_ = descriptor_ >= 0;
  if (!is_new_) descriptor_ = open(path_.c_str(), kFlags, 0666);
  if (descriptor_ < 0) fail_on_lock("open", path_, errno);
}

bool LockFile::try_lock(int mode) {
  while (flock(descriptor_, mode | LOCK_NB) == 0) {
    struct stat held{};
    struct stat named{};
    if (fstat(descriptor_, &held) != 0) fail_on_lock("lock", path_, errno);
    if (stat(path_.c_str(), &named) == 0 && named.st_dev == held.st_dev && named.st_ino == held.st_ino) return true;
    close(descriptor_);
    open_file();
  }
  if (errno != EWOULDBLOCK && errno != EINTR) fail_on_lock("lock", path_, errno);
  return false;
}

void LockFile::remove_if_new() {
  std::error_code ignored;
  if (is_new_) std::filesystem::remove(path_, ignored);
}

void LockFile::unlock() { flock(descriptor_, LOCK_UN); }

std::string LockFile::text() const {
  std::array<char, 256> bytes{};
  const ssize_t size = pread(descriptor_, bytes.data(), bytes.size(), 0);
  return {bytes.data(), size > 0 ? static_cast<size_t>(size) : 0};
}

void LockFile::set_text(const std::string& text) {
  // A full disk need not stop the server here: lookups can go on.
  if (ftruncate(descriptor_, 0) != 0 || pwrite(descriptor_, text.data(), text.size(), 0) < 0 ||
      (is_on_network_disk(path_) && fsync(descriptor_) != 0)) {
    spdlog::warn("cannot write {}: {}", path_.string(), std::generic_category().message(errno));
  }
}

bool LockFile::is_this_users() const {
  struct stat status{};
  return fstat(descriptor_, &status) == 0 && status.st_uid == geteuid();
}

void LockFile::touch() { futimens(descriptor_, nullptr); }

std::chrono::seconds LockFile::touched_at() const {
  struct stat status{};
  fstat(descriptor_, &status);
  return std::chrono::seconds(status.st_mtime);
}

Ownership::Ownership(const std::filesystem::path& database, bool embedded)
    : database_(with_its_folder(database)),
      socket_(socket_path(database)),
      embedded_(embedded),
      lock_(lock_path(database)),
      succession_(database.string() + ".next") {}

Ownership::~Ownership() {
  if (!owner_) return;
  heartbeat_ = {};
  withdraw();
  lock_.set_text("");
  if (confirmed_) return;
  succession_.remove_if_new();
  lock_.remove_if_new();  // Last, for from here on another server may own the database.
}

bool Ownership::acquire(const std::function<bool()>& interrupted) {
  using namespace std::chrono_literals;
  // An embedded server outwaits a slow start or exit. One that a person started only bridges a restart.
  const auto patience = embedded_ && lock_.is_this_users() ? 30s : 3s;
  auto give_up = std::chrono::steady_clock::now() + patience;
  for (bool announced = false; !interrupted(); std::this_thread::sleep_for(20ms)) {
    if (try_to_own()) return true;
    const Owner owner(lock_.text());
    const std::string& pid = owner.pid;
    const bool answers = somebody_listens(socket_);
    if (embedded_ && answers) return false;
    if (!embedded_ && owner.kind == "embedded") {
      succession_.try_lock(LOCK_EX);
      give_up = std::chrono::steady_clock::now() + patience;
      if (!announced) spdlog::info("waiting for the embedded server (pid {}) to end its jobs and give way", pid);
      announced = true;
    } else if ((answers && !pid.empty()) || std::chrono::steady_clock::now() > give_up) {
      fail(Code::kFailedPrecondition,
           "the database {} is owned by another server{}; reach it with --server or as its user, stop it, or name "
           "another with --db",
           database_.string(), pid.empty() ? "" : fmt::format(" (pid {})", pid));
    }
  }
  return false;
}

bool Ownership::try_to_own() {
  if (embedded_ && successor_waits()) return false;
  const bool is_locked = !lock_.try_lock(LOCK_EX);
  refuse_if_owned_elsewhere(is_locked);
  if (is_locked) return false;
  owner_ = true;
  withdraw();  // A server that was killed has left its socket behind.
  lock_.set_text(fmt::format("{} {} {}\n", getpid(), embedded_ ? "embedded" : "server", this_host()));
  if (is_on_network_disk(database_)) heartbeat_ = every(kHeartbeat, "touching the lock", [this] { lock_.touch(); });
  succession_.unlock();
  return true;
}

void Ownership::refuse_if_owned_elsewhere(bool is_locked) {
  const Owner owner(lock_.text());
  if (owner.host.empty() || owner.host == this_host()) return;
  if (!is_locked) {
    if (!is_on_network_disk(database_)) return;
    succession_.touch();
    if (succession_.touched_at() - lock_.touched_at() > kSilenceOfTheDead) return;
  }
  fail(Code::kFailedPrecondition,
       "the database {} is owned by a server on the host {} (pid {}); use it with --server, or name another database "
       "with --db{}",
       database_.string(), owner.host, owner.pid, is_locked ? "" : "; if it has died, wait a minute");
}

bool Ownership::successor_waits() {
  if (!succession_.try_lock(LOCK_SH)) return true;
  succession_.unlock();
  return false;
}

void Ownership::withdraw() {
  std::error_code ignored;
  std::filesystem::remove(socket_, ignored);
}

}  // namespace warptune::server
