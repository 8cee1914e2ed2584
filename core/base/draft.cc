#include "core/base/draft.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <array>
#include <climits>
#include <csignal>
#include <cstdio>
#include <random>

#include "core/base/fail.h"
#include "core/base/files.h"

namespace warptune {
namespace {

constexpr std::string_view kDraftPrefix = ".warptune-draft-";

std::filesystem::path draft_name_beside(const std::filesystem::path& target) {
  std::random_device random;
  return target.parent_path() / fmt::format("{}{:08x}{:08x}", kDraftPrefix, random(), random());
}

std::array<char, PATH_MAX> draft_to_remove{};

/// Removes the newest draft on a signal, but only on those signals that would end the process anyway.
void remove_on_fatal_signal(const std::filesystem::path& draft) {
  draft_to_remove = {};
  draft.native().copy(draft_to_remove.data(), draft_to_remove.size() - 1);
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_flags = SA_RESETHAND;
    action.sa_handler = [](int received) {
      unlink(draft_to_remove.data());
      std::raise(received);
    };
    sigaction(number, &action, nullptr);
  }
}

}  // namespace

void fail_to_write(const std::filesystem::path& file, int error) {
  if (error == ENOSPC || error == EDQUOT || error == EFBIG)
    fail(Code::kResourceExhausted, "cannot write {}: {}; free some space", file.string(), error_text(error));
  fail(Code::kInvalidArgument, "cannot write {}: {}; name a file that you can write, in a folder that you can write",
       file.string(), error_text(error));
}

Draft::Draft(std::filesystem::path target, mode_t new_mode) : target_(std::move(target)) {
  struct stat old{};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  if (!replaces && errno != ENOENT) fail_to_write(target_, errno);
  const mode_t mode = replaces ? S_IRUSR | S_IWUSR : new_mode;
  remove_abandoned(target_.parent_path(), kDraftPrefix);
  file_ = Descriptor(open(target_.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
  if (!file_) {
    name_ = draft_name_beside(target_);
    remove_on_fatal_signal(name_);
    file_ = Descriptor(open(name_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode));
  }
  if (!file_) fail_to_write(target_, errno);
  flock(file_.get(), LOCK_EX | LOCK_NB);
  if (!replaces) return;
  // Only root can keep another user's ownership. Rights that were given to one group must not pass to another.
  const bool keeps_group =
      fchown(file_.get(), old.st_uid, old.st_gid) == 0 || fchown(file_.get(), static_cast<uid_t>(-1), old.st_gid) == 0;
  fchmod(file_.get(), old.st_mode & (keeps_group ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

Draft::~Draft() {
  if (!name_.empty()) unlink(name_.c_str());
}

void Draft::commit() {
  if (fsync(file_.get()) != 0) fail_to_write(target_, errno);
  if (name_.empty()) {
    // A link cannot replace a file, so the draft has a name for a moment.
    name_ = draft_name_beside(target_);
    remove_on_fatal_signal(name_);
    const std::string unnamed = fmt::format("/proc/self/fd/{}", file_.get());
    if (linkat(AT_FDCWD, unnamed.c_str(), AT_FDCWD, name_.c_str(), AT_SYMLINK_FOLLOW) != 0)
      fail_to_write(target_, errno);
  }
  if (std::rename(name_.c_str(), target_.c_str()) != 0) fail_to_write(target_, errno);
  name_.clear();
  if (const Descriptor folder(open(target_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)); folder)
    fsync(folder.get());
}

}  // namespace warptune
