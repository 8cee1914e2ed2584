#include "server/main/ownership.h"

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
#include <csignal>
#include <sstream>
#include <system_error>
#include <thread>

#include "core/base/fail.h"
#include "core/base/files.h"
#include "core/base/paths.h"
#include "server/base/ticker.h"
#include "server/store/disk.h"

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

  [[nodiscard]] bool is_alive() const {
    pid_t number = 0;
    return (std::istringstream(pid) >> number) && number > 0 && (kill(number, 0) == 0 || errno == EPERM);
  }

  std::string pid, kind, host;
};

[[noreturn]] void fail_on_lock(std::string_view action, const std::filesystem::path& path, int error) {
  fail(Code::kFailedPrecondition, "cannot {} {}: {}; name a database elsewhere with --db", action, path.string(),
       error_text(error));
}

/// The status of a file that another user, other than root, has made in a folder such as /tmp, where anybody can take a
/// name and only they can give it up.
std::optional<struct stat> strangers_file(const std::filesystem::path& file) {
  struct stat status{};
  struct stat folder{};
  if (lstat(file.c_str(), &status) != 0 || status.st_uid == geteuid() || status.st_uid == 0 ||
      stat(file.parent_path().c_str(), &folder) != 0 || (folder.st_mode & S_ISVTX) == 0)
    return std::nullopt;
  return status;
}

/// `lock`, unless a user who cannot write the database has taken that name. Then a file beside the private socket.
std::filesystem::path usable_lock(const std::filesystem::path& lock, const std::filesystem::path& database) {
  const std::optional<struct stat> taken = strangers_file(lock);
  struct stat status{};
  if (!taken || (stat(database.c_str(), &status) == 0 &&
                 (status.st_uid == taken->st_uid || (status.st_mode & (S_IWGRP | S_IWOTH)) != 0)))
    return lock;
  return socket_path(database).replace_extension(lock.extension());
}

std::filesystem::path with_its_folder(const std::filesystem::path& file) {
  std::error_code error;
  if (std::filesystem::is_directory(file, error)) fail_on_lock("use", file, EISDIR);
  if (const auto status = strangers_file(file); status && (status->st_mode & S_IWOTH) != 0) {
    fail(Code::kFailedPrecondition,
         "{} belongs to another user (uid {}), who could read and change all that is stored; keep the database in a "
         "folder of your own",
         file.string(), status->st_uid);
  }
  error = make_private_folders(file.parent_path());
  if (error) fail_on_lock("make", file.parent_path(), error.value());
  return file;
}

/// Only those who may write the database may lock it.
mode_t lock_mode_for(const std::filesystem::path& database) {
  struct stat status{};
  const mode_t writers = S_IWUSR | (stat(database.c_str(), &status) == 0 ? status.st_mode & (S_IWGRP | S_IWOTH) : 0);
  return writers | (writers << 1);
}

bool somebody_listens(const std::filesystem::path& socket) {
  sockaddr_un address{.sun_family = AF_UNIX};
  socket.string().copy(address.sun_path, sizeof(address.sun_path) - 1);
  const Descriptor probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  return connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0;
}

}  // namespace

LockFile::LockFile(std::filesystem::path path, mode_t mode) : path_(std::move(path)), mode_(mode) { open_file(); }

void LockFile::open_file() {
  constexpr int kFlags = O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
  file_ = Descriptor(open(path_.c_str(), kFlags | O_EXCL, mode_));
  is_new_ = static_cast<bool>(file_);
  if (!is_new_) file_ = Descriptor(open(path_.c_str(), kFlags, mode_));
  if (!file_) fail_on_lock("open", path_, errno);
}

struct stat LockFile::status() const {
  struct stat held{.st_uid = static_cast<uid_t>(-1)};  // Nobody's, if the call fails.
  fstat(file_.get(), &held);
  return held;
}

bool LockFile::try_lock(int mode) {
  while (flock(file_.get(), mode | LOCK_NB) == 0) {
    if (is_in_place()) return true;
    open_file();
  }
  if (errno != EWOULDBLOCK && errno != EINTR) fail_on_lock("lock", path_, errno);
  return false;
}

bool LockFile::is_in_place() const {
  const struct stat held = status();
  struct stat named{};
  return stat(path_.c_str(), &named) == 0 && named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

bool LockFile::is_too_open() const { return is_this_users() && (status().st_mode & DEFFILEMODE & ~mode_) != 0; }

void LockFile::replace() {
  if (is_in_place() && unlink(path_.c_str()) != 0) fchmod(file_.get(), mode_);
  open_file();
}

void LockFile::remove_if_new() {
  if (is_new_) unlink(path_.c_str());
}

void LockFile::unlock() { flock(file_.get(), LOCK_UN); }

std::string LockFile::text() const {
  std::array<char, 256> bytes{};
  const ssize_t size = pread(file_.get(), bytes.data(), bytes.size(), 0);
  return {bytes.data(), size > 0 ? static_cast<size_t>(size) : 0};
}

void LockFile::set_text(const std::string& text) {
  // A full disk need not stop the server here: lookups can go on.
  if (ftruncate(file_.get(), 0) != 0 || pwrite(file_.get(), text.data(), text.size(), 0) < 0 ||
      (is_on_network_disk(path_) && fsync(file_.get()) != 0)) {
    spdlog::warn("cannot write {}: {}", path_.string(), error_text());
  }
}

bool LockFile::is_this_users() const { return status().st_uid == geteuid(); }

void LockFile::touch() { futimens(file_.get(), nullptr); }

std::chrono::seconds LockFile::touched_at() const { return std::chrono::seconds(status().st_mtime); }

Ownership::Ownership(const std::filesystem::path& database, bool embedded)
    : database_(with_its_folder(database)),
      socket_(socket_path(database)),
      embedded_(embedded),
      socket_lock_(lock_path(socket_)),
      lock_(usable_lock(lock_path(database), database), lock_mode_for(database)),
      succession_(usable_lock(succession_path(database), database), lock_mode_for(database)) {
  if (succession_.is_too_open()) succession_.replace();
}

Ownership::~Ownership() {
  if (!owner_) return;
  heartbeat_ = {};
  withdraw();
  if (!is_displaced_) lock_.set_text("");
  if (!confirmed_) {
    succession_.remove_if_new();
    lock_.remove_if_new();  // Last, for from here on another server may own the database.
  }
  unlink(lock_path(socket_).c_str());
}

bool Ownership::acquire(const std::function<bool()>& interrupted) {
  using namespace std::chrono_literals;
  // An embedded server outwaits a slow start or exit. One that a person started only bridges a restart.
  const auto timeout = embedded_ && lock_.is_this_users() ? 30s : 3s;
  auto give_up = std::chrono::steady_clock::now() + timeout;
  for (bool announced = false; !interrupted(); std::this_thread::sleep_for(20ms)) {
    if (try_to_own()) return true;
    const Owner owner(lock_.text());
    const std::string& pid = owner.pid;
    const bool answers = somebody_listens(socket_);
    if (embedded_ && answers) return false;
    if (!embedded_ && owner.kind == "embedded") {
      succession_.try_lock(LOCK_EX);
      give_up = std::chrono::steady_clock::now() + timeout;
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
  if (!socket_lock_.try_lock(LOCK_EX)) return false;
  if (!try_to_lock_database()) {
    socket_lock_.unlock();
    return false;
  }
  owner_ = true;
  withdraw();  // A server that was killed has left its socket behind.
  sign_lock();
  succession_.unlock();
  return true;
}

bool Ownership::try_to_lock_database() {
  const bool is_locked = !lock_.try_lock(LOCK_EX);
  refuse_if_owned_elsewhere(is_locked);
  // Any user who can read the file can hold its lock. Only a server can have written its own process id there.
  if (!lock_.is_too_open() || (is_locked && Owner(lock_.text()).is_alive())) return !is_locked;
  lock_.replace();
  return lock_.try_lock(LOCK_EX);
}

void Ownership::sign_lock() {
  lock_.set_text(fmt::format("{} {} {}\n", getpid(), embedded_ ? "embedded" : "server", this_host()));
  if (is_on_network_disk(database_)) heartbeat_ = every(kHeartbeat, "touching the lock", [this] { lock_.touch(); });
}

bool Ownership::keep() {
  if (lock_.is_in_place()) return true;
  heartbeat_ = {};
  is_displaced_ = true;
  try {
    if (!lock_.try_lock(LOCK_EX)) return false;
    refuse_if_owned_elsewhere(/*is_locked=*/false);
  } catch (const Error&) {
    return false;
  }
  is_displaced_ = false;
  sign_lock();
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
