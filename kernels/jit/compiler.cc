#include "kernels/jit/compiler.h"

#include <fmt/core.h>
#include <xxhash.h>
#include "core/base/hash.h"
#include "kernels/jit/compile_log.h"
#include "kernels/jit/cubin_facts.h"
#include "kernels/jit/toolchains.h"

namespace warptune::jit {
namespace {

bool uses_nvcc(Toolchain toolchain) { return toolchain == Toolchain::kNvcc || toolchain == Toolchain::kPlugin; }

Cubin given_cubin(const Source& source, const Artifacts& artifacts) {
  Cubin cubin{.image = artifacts.get(source.text), .entry = source.entry};
  const CubinFacts facts = facts_of_kernel(cubin.image, cubin.entry);
  cubin.registers = facts.registers;
  cubin.spill_bytes = facts.frame_bytes;
  return cubin;
}

Cubin compile_text(const Source& source, const Artifacts& artifacts) {
  if (source.toolchain == Toolchain::kOwn) return compile_with_nvrtc(source);
  const SourceTree tree(source, artifacts);
  return uses_nvcc(source.toolchain) ? compile_with_nvcc(source, tree) : compile_with_nvrtc(source, tree);
}

/// Own code is about 100 KB of built-in headers, then a #line directive and the generated code. SHA-256 would be slow
/// on the headers, so their XXH3 digest stands for them. The generated code, which users can influence, stays whole.
std::string with_headers_digested(std::string_view text) {
  const size_t last_directive = text.rfind("#line ");
  const size_t header_bytes = last_directive == std::string_view::npos ? 0 : last_directive;
  const XXH128_hash_t digest = XXH3_128bits(text.data(), header_bytes);
  return fmt::format("{:016x}{:016x}{}", digest.high64, digest.low64, text.substr(header_bytes));
}

}  // namespace

const std::string& compiler_version(Toolchain toolchain) {
  static const std::string kGiven = "the client's";
  return toolchain == Toolchain::kGiven ? kGiven : uses_nvcc(toolchain) ? nvcc_version() : nvrtc_version();
}

std::string key_of(const Source& source) {
  std::string all = compiler_version(source.toolchain);
  if (source.toolchain != Toolchain::kGiven) {
    for (const std::string& option : (uses_nvcc(source.toolchain) ? nvcc_options : nvrtc_options)(source))
      all += ' ' + option;
  }
  if (source.wants_ptx) all += " to PTX";
  if (source.toolchain == Toolchain::kOwn) return sha256(all + '\n' + with_headers_digested(source.text));
  all.append(1, '\0').append(source.entry).append(1, '\0').append(source.shown_folder);
  for (const std::string& folder : source.include_folders) all.append(1, '\0').append(folder);
  for (const auto& [path, key] : source.files) all.append(1, '\0').append(path).append(key);
  return sha256(all + '\n' + source.text);
}

Cubin compile(const Source& source, const std::filesystem::path& artifacts) {
  const bool is_given = source.toolchain == Toolchain::kGiven;
  Cubin cubin = (is_given ? given_cubin : compile_text)(source, Artifacts(artifacts));
  cubin.key = key_of(source);
  if (!is_given) read_log(cubin);
  if (source.toolchain != Toolchain::kOwn && !cubin.image.empty()) cubin.defect.clear();
  return cubin;
}

}  // namespace warptune::jit
