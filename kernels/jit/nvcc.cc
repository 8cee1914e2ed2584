#include <cxxabi.h>

#include <cstdlib>
#include <memory>
#include <set>

#include "core/base/cuda_folders.h"
#include "core/base/fail.h"
#include "core/base/process.h"
#include "kernels/jit/toolchains.h"

namespace warptune::jit {
namespace {

std::filesystem::path nvcc_path() {
  std::filesystem::path path = find_cuda_program("nvcc");
  if (path.empty()) {
    fail(Code::kFailedPrecondition,
         "this kernel needs nvcc, which the server's host lacks; install the CUDA toolkit there, or set WARPTUNE_CUDA");
  }
  return path;
}

/// "ns::f" of "void ns::f<3>(int)", and of "ns::f<N>".
std::string bare_name(std::string name) {
  name = name.substr(0, name.find_first_of("<("));
  name.erase(name.find_last_not_of(' ') + 1);
  return name.substr(name.rfind(' ') + 1);
}

std::string demangled(const std::string& symbol) {
  int status = 0;
  const std::unique_ptr<char, void (*)(void*)> name(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, &status),
                                                    std::free);
  return name && symbol.starts_with("_Z") ? name.get() : symbol;
}

/// nvcc, unlike NVRTC, does not say which symbol a name became.
void find_entry(const Source& source, Cubin& cubin) {
  constexpr std::string_view kMark = "Compiling entry function '";
  std::set<std::string> symbols;
  for (size_t at = 0; (at = cubin.log.find(kMark, at)) != std::string::npos;) {
    at += kMark.size();
    const std::string symbol = cubin.log.substr(at, cubin.log.find('\'', at) - at);
    if (bare_name(demangled(symbol)) == bare_name(source.entry)) symbols.insert(symbol);
  }
  if (symbols.size() == 1) {
    cubin.entry = *symbols.begin();
    return;
  }
  cubin.image.clear();
  cubin.log += fmt::format("error: {} kernels are named {}; keep exactly one instance of it\n", symbols.size(),
                           bare_name(source.entry));
}

}  // namespace

const std::string& nvcc_version() {
  static const std::string kVersion = [] {
    const std::string output = run_program({nvcc_path(), "--version"}).output;
    const size_t start = output.find(", V");
    if (start == std::string::npos)
      fail(Code::kFailedPrecondition, "{} --version says: {}", nvcc_path().string(), output);
    return "nvcc " + output.substr(start + 3, output.find('\n', start) - start - 3);
  }();
  return kVersion;
}

std::vector<std::string> nvcc_options(const Source& source) {
  std::vector<std::string> options{"-O3", "--expt-relaxed-constexpr", "-Xptxas=-v",
                                   fmt::format("-gencode=arch=compute_{0},code={1}_{0}", source.architecture.substr(3),
                                               source.wants_ptx ? "compute" : "sm")};
  if (!states_standard(source)) options.emplace_back("-std=c++17");
  if (source.wants_ptx || source.toolchain == Toolchain::kNvcc) {
    options.emplace_back(source.wants_ptx ? "-ptx" : "-cubin");
  } else {
    // Every configuration has the same symbols, and a process loads many.
    options.insert(options.end(),
                   {"-shared", "-Xcompiler=-fPIC,-fvisibility=hidden", "-Xlinker=-Bsymbolic,--exclude-libs=ALL"});
  }
  options.insert(options.end(), source.options.begin(), source.options.end());
  return options;
}

Cubin compile_with_nvcc(const Source& source, const SourceTree& tree) {
  const std::filesystem::path input = tree.root() / "kernel.cu", output = tree.root() / "output";
  const bool is_kernel = source.toolchain == Toolchain::kNvcc;
  // Taking its address instantiates a template.
  tree.write(input,
             source.text + (is_kernel ? fmt::format("void* warptune_kernel = (void*)&{};\n", source.entry) : ""));
  std::vector<std::string> command{nvcc_path(), input, "-o", output, "--objdir-as-tempdir"};
  std::ranges::copy(nvcc_options(source), std::back_inserter(command));
  std::ranges::copy(tree.include_options(), std::back_inserter(command));

  const ProgramOutcome outcome = run_program(command);
  if (outcome.was_killed) fail(Code::kResourceExhausted, "nvcc was killed; the server's host may be short of memory");
  Cubin cubin{.image = outcome.succeeded ? read_file(output).value_or("") : "", .log = outcome.output};
  if (is_kernel && outcome.succeeded && !source.wants_ptx) find_entry(source, cubin);
  return cubin;
}

}  // namespace warptune::jit
