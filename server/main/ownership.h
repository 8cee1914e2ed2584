// One server owns a database.
#pragma once

#include <sys/stat.h>
#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <thread>

#include "core/base/descriptor.h"

namespace warptune::server {

/// A file to flock. Its lock ends with this object or with the process, and no child inherits it.
class LockFile {
 public:
  /// Creates the file with `mode`, less the umask: whoever can open it can lock it. Throws kFailedPrecondition.
  explicit LockFile(std::filesystem::path path, mode_t mode = 0600);

  /// LOCK_EX or LOCK_SH. Never waits. If the file has been removed, it locks the one that now has its name.
  bool try_lock(int mode);
  void unlock();

  /// Whether the file that is open still has its name.
  [[nodiscard]] bool is_in_place() const;

  /// Whether it is this user's, and more users can open it than its mode was to allow.
  [[nodiscard]] bool is_too_open() const;

  /// Puts a new file in its place, unlocked. A change of mode would not shut out those who have the old one open.
  void replace();

  [[nodiscard]] bool is_this_users() const;
  [[nodiscard]] std::string text() const;
  void set_text(const std::string& text);

  /// Dates the file now, by the clock of the host that stores it.
  void touch();
  [[nodiscard]] std::chrono::seconds touched_at() const;

  /// Removes the file, unless it was there before this object.
  void remove_if_new();

 private:
  void open_file();
  [[nodiscard]] struct stat status() const;

  std::filesystem::path path_;
  mode_t mode_;
  Descriptor file_;
  bool is_new_ = false;
};

/// The right to write a database and to listen on its socket.
///
/// The owner holds the lock file, and writes "PID KIND HOST" in it. A server that waits for an embedded owner to give
/// way holds a second lock, which the owner polls. Unlike a signal, that cannot reach the wrong process or outlive its
/// sender.
///
/// The owner also locks a file beside the socket, which keeps the socket its own even if the database's files are
/// deleted.
///
/// A network disk may grant one lock to two hosts. There the owner also keeps touching the file, and it is believed
/// until that has stopped for a minute.
class Ownership {
 public:
  /// Creates the database's folder, and takes no lock yet.
  Ownership(const std::filesystem::path& database, bool embedded);
  ~Ownership();
  Ownership(const Ownership&) = delete;
  Ownership& operator=(const Ownership&) = delete;

  /// Waits for an owner that is starting, leaving or giving way. Returns false if `interrupted` turns true, or if this
  /// is an embedded server and the owner answers on the socket. Throws kFailedPrecondition if the owner stays.
  bool acquire(const std::function<bool()>& interrupted);

  /// Says that the database has been opened. An owner that ends without this takes away the lock files that it made.
  void confirm() { confirmed_ = true; }

  /// To be polled. Takes the lock again if its file has been deleted. Returns false if another process has it now.
  bool keep();

  /// Whether a server that is not embedded is waiting for the database.
  bool successor_waits();

  /// Removes the socket, so that the next client starts another server.
  void withdraw();

  [[nodiscard]] const std::filesystem::path& socket() const { return socket_; }

 private:
  bool try_to_own();
  bool try_to_lock_database();
  void sign_lock();
  void refuse_if_owned_elsewhere(bool is_locked);

  const std::filesystem::path database_;
  const std::filesystem::path socket_;
  const bool embedded_;
  LockFile socket_lock_;
  LockFile lock_;
  LockFile succession_;
  bool owner_ = false;
  bool is_displaced_ = false;  ///< The lock file is another process's now.
  bool confirmed_ = false;
  std::jthread heartbeat_;
};

}  // namespace warptune::server
