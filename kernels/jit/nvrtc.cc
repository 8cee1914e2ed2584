#include "kernels/jit/toolchains.h"

#include <dlfcn.h>
#include <nvrtc.h>

#include <algorithm>
#include <vector>

#include "core/base/cuda_folders.h"
#include "core/base/fail.h"
#include "core/base/shared_library.h"
#include "kernels/jit/workarounds.h"

namespace warptune::jit {
namespace {

struct Nvrtc {
  SharedLibrary library =
      open_for_driver("libnvrtc", "NVRTC, CUDA's compiler", "nvidia-cuda-nvrtc", "run deploy/setup.sh");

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
  WARPTUNE_NVRTC(nvrtcGetPTXSize);
  WARPTUNE_NVRTC(nvrtcGetPTX);
  WARPTUNE_NVRTC(nvrtcAddNameExpression);
  WARPTUNE_NVRTC(nvrtcGetLoweredName);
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

  [[nodiscard]] std::string ptx() const {
    std::string text = read(api_.nvrtcGetPTXSize, api_.nvrtcGetPTX);
    std::erase(text, '\0');
    return text;
  }

  /// Before the compile. It instantiates a template.
  void ask_for(const std::string& name) { api_.require(api_.nvrtcAddNameExpression(program_, name.c_str())); }

  [[nodiscard]] std::string symbol_of(const std::string& name) const {
    const char* symbol = nullptr;
    api_.require(api_.nvrtcGetLoweredName(program_, name.c_str(), &symbol));
    return symbol;
  }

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

/// NVRTC has no standard library. These stand in for the headers that kernels include from habit. The 64-bit types are
/// long long, as CUDA's own headers declare them under NVRTC.
void write_stand_ins(const SourceTree& tree, const std::filesystem::path& folder) {
  constexpr std::string_view kTypes = R"(#pragma once
namespace std {
typedef signed char int8_t; typedef short int16_t; typedef int int32_t; typedef long long int64_t;
typedef unsigned char uint8_t; typedef unsigned short uint16_t; typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
typedef int64_t intptr_t; typedef uint64_t uintptr_t; using ::size_t; using ::ptrdiff_t;
}
using std::int8_t; using std::int16_t; using std::int32_t; using std::int64_t; using std::intptr_t;
using std::uint8_t; using std::uint16_t; using std::uint32_t; using std::uint64_t; using std::uintptr_t;
#define FLT_MAX 3.402823466e+38f
#define FLT_MIN 1.175494351e-38f
#define FLT_EPSILON 1.192092896e-07f
#define DBL_MAX 1.7976931348623157e+308
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fffffff)
#define M_PI 3.14159265358979323846
)";
  tree.write(folder / "warptune_stand_in.h", kTypes);
  for (const std::string name :
       {"assert", "float", "limits", "math", "stddef", "stdint", "stdio", "stdlib", "string"}) {
    for (const std::string& file : {name + ".h", "c" + name})
      tree.write(folder / file, "#include <warptune_stand_in.h>\n");
  }
  tree.write(folder / "cuda.h", R"(#pragma once
#include <stdint.h>
typedef struct alignas(__CUDACC_VER_MAJOR__ < 13 ? 64 : 128) CUtensorMap_st { uint64_t opaque[16]; } CUtensorMap;
)");
  for (const char* file : {"cuda_runtime.h", "device_launch_parameters.h"}) tree.write(folder / file, "");
}

Cubin run_nvrtc(const Source& source, const std::vector<std::string>& options) {
  NvrtcProgram program(source.toolchain == Toolchain::kOwn ? with_workarounds(source.text, nvrtc().release)
                                                           : source.text);
  if (!source.entry.empty()) program.ask_for(source.entry);
  const nvrtcResult result = program.compile(options);
  Cubin cubin{.log = program.log()};
  const bool names_architecture = cubin.log.find("arch") != std::string::npos;
  if (result == NVRTC_ERROR_INVALID_OPTION && (source.toolchain == Toolchain::kOwn || names_architecture)) {
    fail(Code::kFailedPrecondition, "{} cannot compile for {}; {}", nvrtc_version(), source.architecture,
         "set WARPTUNE_CUDA to a CUDA installation that can");
  }
  if (result == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE) {
    fail(Code::kFailedPrecondition, "libnvrtc-builtins is missing beside {}; install NVRTC again",
         nvrtc().library.file());
  }
  if (result == NVRTC_ERROR_COMPILATION || result == NVRTC_ERROR_INVALID_OPTION) return cubin;
  nvrtc().require(result);
  cubin.image = source.wants_ptx ? program.ptx() : program.image();
  if (!source.entry.empty()) cubin.entry = program.symbol_of(source.entry);
  return cubin;
}

}  // namespace

const std::string& nvrtc_version() { return nvrtc().version; }

std::vector<std::string> nvrtc_options(const Source& source) {
  const bool is_own = source.toolchain == Toolchain::kOwn;
  std::vector<std::string> options{"-arch=" + source.architecture, is_own ? "-std=c++20" : "-std=c++17",
                                   "-default-device", "--ptxas-options=-v"};
  if (states_standard(source)) options.erase(options.begin() + 1);
  if (is_own && nvrtc().release >= std::pair(12, 4)) options.emplace_back("--minimal");
  // A hit in NVRTC's own cache has no ptxas log, so it would hide a spill.
  if (nvrtc().release >= std::pair(12, 9)) options.emplace_back("--no-cache");
  options.insert(options.end(), source.options.begin(), source.options.end());
  return options;
}

Cubin compile_with_nvrtc(const Source& source) { return run_nvrtc(source, nvrtc_options(source)); }

Cubin compile_with_nvrtc(const Source& source, const SourceTree& tree) {
  std::vector<std::string> options = nvrtc_options(source);
  std::ranges::copy(tree.include_options(), std::back_inserter(options));
  const std::filesystem::path stand_ins = tree.root() / "stand-ins";
  write_stand_ins(tree, stand_ins);
  options.push_back("-I" + stand_ins.string());
  for (const auto& folder : cuda_header_folders(std::filesystem::path(nvrtc().library.file()).parent_path()))
    options.push_back("-I" + folder.string());
  return run_nvrtc(source, options);
}

}  // namespace warptune::jit
