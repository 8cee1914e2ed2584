#include "kernels/jit/compiler.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <vector>

#include "kernels/jit/compile_log.h"
#include "kernels/support/fail.h"
#include "kernels/support/hash.h"
#include "kernels/support/shared_library.h"

namespace warptune::jit {
namespace {

constexpr std::string_view kNvrtcRemedy = "run deploy/setup.sh, or set WARPTUNE_CUDA to a CUDA 12 or 13 installation";

struct Nvrtc {
  SharedLibrary library{{"libnvrtc.so.13", "libnvrtc.so.12"}, "NVRTC, CUDA's compiler", kNvrtcRemedy};

#define WARPTUNE_NVRTC(name) decltype(::name)* const name = library.function<decltype(::name)>(#name)
  WARPTUNE_NVRTC(nvrtcVersion);
  WARPTUNE_NVRTC(nvrtcGetErrorString);
  WARPTUNE_NVRTC(nvrtcCreateProgram);
  WARPTUNE_NVRTC(nvrtcDestroyProgram);
  WARPTUNE_NVRTC(nvrtcCompileProgram);
  WARPTUNE_NVRTC(nvrtcGetProgramLogSize);
  WARPTUNE_NVRTC(nvrtcGetProgramLog);
  WARPTUNE_NVRTC(nvrtcGetCUBINSize);
  WARPTUNE_NVRTC(nvrtcGetCUBIN);
#undef WARPTUNE_NVRTC

  std::pair<int, int> release;
  std::string version;

  Nvrtc() {
    require(nvrtcVersion(&release.first, &release.second));
    version = fmt::format("nvrtc {}.{}", release.first, release.second);
    // NVRTC asks the loader for its builtins by name alone, which finds them beside it only if they are loaded already.
    const std::string file = library.file();
    const std::string builtins =
        fmt::format("{}/libnvrtc-builtins.so.{}.{}", file.substr(0, file.rfind('/')), release.first, release.second);
    dlopen(builtins.c_str(), RTLD_NOW | RTLD_LOCAL);
  }

  void require(nvrtcResult result) const {
    if (result == NVRTC_SUCCESS) return;
    fail(result == NVRTC_ERROR_OUT_OF_MEMORY ? Code::kResourceExhausted : Code::kInternal, "NVRTC failed: {}",
         nvrtcGetErrorString(result));
  }
};

const Nvrtc& nvrtc() {
  static const Nvrtc instance;
  return instance;
}

class NvrtcProgram {
 public:
  explicit NvrtcProgram(const std::string& text) {
    api_.require(api_.nvrtcCreateProgram(&program_, text.c_str(), "kernel.cu", 0, nullptr, nullptr));
  }
  ~NvrtcProgram() { api_.nvrtcDestroyProgram(&program_); }
  NvrtcProgram(const NvrtcProgram&) = delete;
  NvrtcProgram& operator=(const NvrtcProgram&) = delete;

  nvrtcResult compile(const std::vector<std::string>& options) {
    std::vector<const char*> pointers;
    pointers.reserve(options.size());
    for (const std::string& option : options) pointers.push_back(option.c_str());
    return api_.nvrtcCompileProgram(program_, static_cast<int>(pointers.size()), pointers.data());
  }

  [[nodiscard]] std::string log() const {
    std::string text = read(api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog);
    std::erase(text, '\0');
    return text;
  }

  [[nodiscard]] std::string image() const { return read(api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN); }

 private:
  std::string read(decltype(::nvrtcGetCUBINSize)* get_size, decltype(::nvrtcGetCUBIN)* get) const {
    size_t size = 0;
    api_.require(get_size(program_, &size));
    std::string bytes(size, '\0');
    if (size > 0) api_.require(get(program_, bytes.data()));
    return bytes;
  }

  const Nvrtc& api_ = nvrtc();
  nvrtcProgram program_ = nullptr;
};

std::vector<std::string> options_for(const Source& source) {
  std::vector<std::string> options{"-arch=" + source.architecture, "-std=c++20", "-default-device",
                                   "--ptxas-options=-v"};
  if (nvrtc().release >= std::pair(12, 4)) options.emplace_back("--minimal");
  // A hit in NVRTC's own cache has no ptxas log, so it would hide a spill.
  if (nvrtc().release >= std::pair(12, 9)) options.emplace_back("--no-cache");
  return options;
}

}  // namespace

const std::string& compiler_version() { return nvrtc().version; }

std::string key_of(const Source& source) {
  std::string all = compiler_version();
  for (const std::string& option : options_for(source)) all += ' ' + option;
  return sha256(all + '\n' + source.text);
}

Cubin compile(const Source& source) {
  NvrtcProgram program(source.text);
  const nvrtcResult result = program.compile(options_for(source));
  Cubin cubin{.key = key_of(source), .log = program.log()};
  if (result == NVRTC_ERROR_INVALID_OPTION) {
    fail(Code::kFailedPrecondition, "{} cannot compile for {}; {}", compiler_version(), source.architecture,
         "set WARPTUNE_CUDA to a CUDA installation that can");
  }
  if (result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE) {
    fail(Code::kFailedPrecondition, "libnvrtc-builtins is missing beside {}; {}", nvrtc().library.file(), kNvrtcRemedy);
  }
  if (result != NVRTC_ERROR_COMPILATION) {
    nvrtc().require(result);
    cubin.image = program.image();
  }
  read_log(cubin);
  return cubin;
}

}  // namespace warptune::jit
