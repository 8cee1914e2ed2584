#pragma once

#include <pwd.h>
#include <sys/utsname.h>

#include <array>
#include <string>

namespace warptune {

/// USER@HOST for a user of this host, in at most 128 ASCII characters. Its number stands in for any other name.
inline std::string user_at_host(uid_t user) {
  constexpr size_t kLongestName = 60;
  passwd entry{};
  passwd* found = nullptr;
  std::array<char, 16384> strings{};
  getpwuid_r(user, &entry, strings.data(), strings.size(), &found);
  std::string name = found != nullptr ? entry.pw_name : "";
  const size_t unprintable = std::erase_if(name, [](char c) { return c < ' ' || c > '~'; });
  if (name.empty() || unprintable > 0 || name.size() > kLongestName) name = std::to_string(user);
  utsname host{};
  uname(&host);
  return name + "@" + host.nodename;
}

}  // namespace warptune
