#include "kernels/family/device_code.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "core/base/fail.h"
#include "core/base/hash.h"

namespace warptune {
std::span<const EmbeddedFile> device_headers();
}

namespace warptune::kernels {
namespace {

void paste(std::string_view path, std::span<const EmbeddedFile> files, std::set<std::string_view>& pasted,
           std::string& out) {
  if (!pasted.insert(path).second) return;
  const auto file = std::ranges::find(files, path, &EmbeddedFile::path);
  if (file == files.end()) fail(Code::kInternal, "the device header {} is not built in", path);

  constexpr std::string_view kInclude = "#include \"";
  out += fmt::format("#line 1 \"{}\"\n", path);
  std::string_view rest = file->text;
  for (int number = 1; !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.starts_with(kInclude)) {
      paste(line.substr(kInclude.size(), line.rfind('"') - kInclude.size()), files, pasted, out);
      out += fmt::format("#line {} \"{}\"\n", number + 1, path);
    } else {
      out.append(line == "#pragma once" ? "" : line).append("\n");
    }
  }
}

}  // namespace

const std::string& pasted_header(std::string_view path) {
  static std::mutex mutex;
  static std::map<std::string, std::string, std::less<>> texts;
  const std::lock_guard lock(mutex);
  const auto known = texts.find(path);
  return (known != texts.end() ? known : texts.emplace(path, pasted_header(path, device_headers())).first)->second;
}

std::string pasted_header(std::string_view path, std::span<const EmbeddedFile> files) {
  std::set<std::string_view> pasted;
  std::string out;
  paste(path, files, pasted, out);
  return out;
}

jit::Source source_for(int architecture, std::string_view code) {
  return {fmt::format("#define WARPTUNE_ARCHITECTURE {}\n", architecture).append(code),
          fmt::format("sm_{}{}", architecture, architecture >= 90 ? "a" : "")};
}

std::string revision_of_code(std::string_view code) { return sha256(code).substr(0, 16); }

void add_kernel_step(KernelStepBase& step, const KernelEntry& entry, int architecture, Plan& plan) {
  const std::string generated = fmt::format(
      R"(
#line 1 "generated"
namespace warptune::gpu {{

{declarations}

extern "C" __global__ __launch_bounds__({bounds}) void warptune_{function}(const {qualifier}{type} args) {{
  {function}<{parameters}>(args);
}}

}}
)",
      fmt::arg("declarations", entry.declarations), fmt::arg("bounds", entry.launch_bounds),
      fmt::arg("function", entry.function), fmt::arg("qualifier", entry.is_grid_constant ? "__grid_constant__ " : ""),
      fmt::arg("type", entry.arguments_type), fmt::arg("parameters", entry.template_arguments));
  // The headers are long, so they are copied only once.
  jit::Source source = source_for(architecture, "");
  size_t size = source.text.size() + generated.size();
  for (const std::string_view path : entry.headers) size += pasted_header(path).size();
  source.text.reserve(size);
  for (const std::string_view path : entry.headers) source.text += pasted_header(path);
  source.text += generated;
  step.finish(fmt::format("warptune_{}", entry.function), std::move(source), plan);
}

}  // namespace warptune::kernels
