#include "kernels/jit/source_tree.h"

#include <algorithm>

#include "core/base/fail.h"

namespace warptune::jit {

namespace fs = std::filesystem;

SourceTree::SourceTree(const Source& source, const Artifacts& artifacts) : folder_(artifacts.folder()) {
  std::vector<std::string> paths = source.include_folders;
  for (const auto& file : source.files) paths.push_back(file.first);
  ptrdiff_t climb = 0;
  for (const fs::path path : paths) climb = std::max(climb, std::ranges::count(path.lexically_normal(), ".."));
  fs::path base = root() / "relative";
  for (; climb > 0; --climb) base /= "_";
  const auto place_of = [&](const fs::path& path) {
    const fs::path normal = path.lexically_normal();
    return (normal.is_absolute() ? root() / "absolute" / normal.relative_path() : base / normal).lexically_normal();
  };

  std::error_code ignored;
  fs::create_directories(base, ignored);
  include_options_.push_back("-I" + base.string());
  for (const std::string& folder : source.include_folders) {
    fs::create_directories(place_of(folder), ignored);
    include_options_.push_back("-I" + place_of(folder).string());
  }
  for (const auto& [path, key] : source.files) {
    constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
    std::string text = artifacts.get(key);
    if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
    write(place_of(path),
          fmt::format("#line 1 {}\n{}", quoted_path((fs::path(source.shown_folder) / path).string()), text));
  }
}

void SourceTree::write(const fs::path& file, std::string_view bytes) const {
  if (const std::error_code error = write_atomically(file, bytes))
    fail(Code::kFailedPrecondition, "cannot write a source into {}: {}", root().string(), error.message());
}

std::string quoted_path(std::string_view path) {
  std::string quoted = "\"";
  for (const char c : path) quoted += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return quoted + '"';
}

}  // namespace warptune::jit
