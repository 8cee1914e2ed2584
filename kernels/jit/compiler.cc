#include "kernels/jit/compiler.h"

#include "core/base/hash.h"
#include "core/base/prefix_hash.h"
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
  // Own kernels start with the same long headers.
  if (source.toolchain == Toolchain::kOwn) return sha256_with_known_prefixes(all + '\n', source.text);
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
