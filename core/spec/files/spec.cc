#include "core/spec/files/spec.h"

#include <algorithm>
#include <optional>
#include <sstream>

#include "core/base/encoding.h"
#include "core/base/error_context.h"
#include "core/base/files.h"
#include "core/base/hash.h"
#include "core/base/spelling.h"
#include "core/problem/sweep.h"
#include "core/spec/definition.h"
#include "core/spec/limits.h"

namespace warptune::spec {
namespace {

namespace fs = std::filesystem;

v1::Kernel& kernel_of(Spec& spec) { return *spec.problem.mutable_custom()->mutable_definition(); }

fs::path beside(const Spec& spec, const fs::path& path) { return spec.problem.custom().definition().folder() / path; }

/// The header that a line of `includer` includes. Empty for any other line, and for a header of the system or the CUDA
/// toolkit. Ignores comments and #if, so it may find more headers than the compiler reads, which does no harm.
std::optional<fs::path> header_in(const Spec& spec, std::string_view line, const fs::path& includer) {
  if (line.starts_with("\xEF\xBB\xBF")) line.remove_prefix(3);
  for (const std::string_view word : {"#", "include", ""}) {
    line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
    if (!line.starts_with(word)) return std::nullopt;
    line.remove_prefix(word.size());
  }
  const size_t end = line.find_first_of("\">", 1);
  if (end == std::string_view::npos || (line[0] != '"' && line[0] != '<')) return std::nullopt;
  const std::string_view name = line.substr(1, end - 1);

  std::vector<fs::path> folders;
  if (line[0] == '"') folders.push_back(includer.parent_path());
  folders.emplace_back();
  const auto& stated = spec.problem.custom().definition().include_folders();
  folders.insert(folders.end(), stated.begin(), stated.end());
  for (const fs::path& folder : folders) {
    std::error_code ignored;
    if (fs::is_regular_file(beside(spec, folder / name), ignored)) return folder / name;
  }
  return std::nullopt;
}

}  // namespace

bool is_spec_path(std::string_view word) {
  const std::string lower = lower_case(word);
  return lower.find('=') == std::string::npos && (lower.ends_with(".toml") || lower.ends_with(".json"));
}

Spec read_spec(const fs::path& path) {
  Spec spec;
  kernel_of(spec).set_folder(fs::absolute(path).parent_path());
  spec.problem.mutable_custom()->set_kernel(path.stem());
  with_context(path.string(), [&] {
    const std::string text = to_utf8(read_beside(spec, path.filename(), kLargestSpec));
    (lower_case(path.extension().string()) == ".json" ? read_t1 : read_toml)(text, spec);
  });
  return spec;
}

std::vector<v1::Problem> problems_of(const Spec& spec, std::string_view sizes) {
  std::string name = spec.problem.custom().kernel();
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-' && c != '.' && c != ':'; }, '_');
  std::vector<v1::Problem> problems = expand_sweep(fmt::format("custom kernel={} {}", name, sizes));
  for (v1::Problem& problem : problems) {
    *problem.mutable_custom()->mutable_definition() = spec.problem.custom().definition();
    problem = bind(problem);
  }
  return problems;
}

std::optional<std::pair<std::string, std::string>> split_spec_line(std::string_view line) {
  for (size_t end = 0; end < line.size();) {
    end = std::min(line.find(' ', end + 1), line.size());
    if (is_spec_path(line.substr(0, end)))
      return std::pair(std::string(line.substr(0, end)), std::string(line.substr(end)));
  }
  return std::nullopt;
}

std::string read_beside(const Spec& spec, const std::string& path, size_t most_bytes) {
  const fs::path file = beside(spec, path);
  const std::string shown = file.lexically_normal();
  std::error_code error;
  const uintmax_t size = fs::file_size(file, error);  // It fails for a pipe or a device, which may never end.
  if (error == std::errc::not_supported) fail(Code::kInvalidArgument, "cannot read {}: it is not a plain file", shown);
  if (error) fail(Code::kInvalidArgument, "cannot read {}: {}", shown, error.message());
  if (size > most_bytes) fail(Code::kInvalidArgument, "{} is larger than {} MiB; shorten it", shown, most_bytes >> 20);
  if (std::optional<std::string> bytes = read_file(file)) return std::move(*bytes);
  fail(Code::kInvalidArgument, "cannot read {}: {}", shown, error_text());
}

std::string add_artifact(Spec& spec, std::string bytes) {
  std::string key = sha256(bytes);
  spec.artifacts[key] = std::move(bytes);
  return key;
}

std::string add_source(Spec& spec, const std::string& path) {
  const fs::path normal = fs::path(path).lexically_normal();
  auto& files = *kernel_of(spec).mutable_files();
  if (files.contains(normal.string())) return normal;
  const std::string key = add_artifact(spec, read_beside(spec, path, kLargestSource));
  files[normal.string()] = key;
  check_counts(kernel_of(spec));
  std::istringstream lines(spec.artifacts.at(key));
  for (std::string line; std::getline(lines, line);) {
    if (const auto header = header_in(spec, line, normal)) add_source(spec, *header);
  }
  return normal;
}

void add_option(Spec& spec, const std::string& option) {
  // The server would read these from its own disk, and they would be no part of the revision.
  for (const char* flag :
       {"-include", "--include", "--pre-include", "-isystem", "--system-include", "-optf", "--options-file"}) {
    if (option.starts_with(flag))
      fail(Code::kInvalidArgument, "the option {} names a file; use -IFOLDER, and #include", option);
  }
  if (option.empty()) return;  // KTT writes one when it has none.
  // NVRTC always optimizes, and refuses to be told so.
  if (option.starts_with("-O") && kernel_of(spec).compiler() == v1::Kernel::COMPILER_NVRTC) return;
  if (!option.starts_with("-I")) return kernel_of(spec).add_options(option);
  const std::string folder = option.substr(std::min(option.find_first_not_of(" =", 2), option.size()));
  if (folder.empty()) fail(Code::kInvalidArgument, "-I has no folder; write the two as one option, -IFOLDER");
  std::error_code ignored;
  if (!fs::is_directory(beside(spec, folder), ignored))
    fail(Code::kInvalidArgument, "the include folder '{}' does not exist; give its path from the spec", folder);
  kernel_of(spec).add_include_folders(fs::path(folder).lexically_normal());
}

}  // namespace warptune::spec
