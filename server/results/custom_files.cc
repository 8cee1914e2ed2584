#include "server/results/custom_files.h"

#include "core/spec/definition.h"

namespace warptune::server {

std::optional<std::string> CustomFiles::find(const std::string& key) const {
  std::optional<std::string> bytes = cache_.find(key);
  return bytes ? std::move(bytes) : store_.kernels.file(key);
}

std::string CustomFiles::get(const std::string& key) const {
  std::optional<std::string> bytes = find(key);
  return bytes ? std::move(*bytes) : cache_.get(key);
}

bool CustomFiles::restore(const std::string& key) const {
  if (cache_.find(key)) return false;
  const std::optional<std::string> bytes = store_.kernels.file(key);
  if (bytes) cache_.put(*bytes);
  return bytes.has_value();
}

bool CustomFiles::restore(const v1::Problem& problem) const {
  bool has_restored = false;
  for (const std::string& key : spec::artifacts_of(problem.custom())) has_restored |= restore(key);
  return has_restored;
}

jit::PendingCubin CompilesWithFiles::request(const jit::Source& source, jit::Urgency urgency, std::stop_token stop) {
  for (const auto& [path, key] : source.files) files_.restore(key);
  if (source.toolchain == jit::Toolchain::kGiven) files_.restore(source.text);
  return compiler_.request(source, urgency, std::move(stop));
}

}  // namespace warptune::server
