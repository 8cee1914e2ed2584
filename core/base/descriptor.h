#pragma once

#include <unistd.h>

#include <cerrno>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

namespace warptune {

/// Owns a file descriptor. It is false if it holds none, as after a failed open().
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  explicit operator bool() const { return number_ >= 0; }
  [[nodiscard]] int get() const { return number_; }
  [[nodiscard]] int release() { return std::exchange(number_, -1); }

  /// A path by which this process and its children can open the file, even if it has no name.
  [[nodiscard]] std::string path() const {
    return "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(number_);
  }

  /// Returns false, with errno set, unless every byte was written.
  [[nodiscard]] bool write_all(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t written = write(number_, bytes.data(), bytes.size());
      if (written >= 0) {
        bytes.remove_prefix(written);
      } else if (errno != EINTR) {
        return false;
      }
    }
    return true;
  }

 private:
  int number_ = -1;
};

/// The text of an errno value.
inline std::string error_text(int error = errno) { return std::generic_category().message(error); }

}  // namespace warptune
