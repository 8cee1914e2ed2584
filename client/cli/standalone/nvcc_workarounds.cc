#include "client/cli/standalone/nvcc_workarounds.h"

#include <array>
#include <string_view>

namespace warptune::cli {
namespace {

struct Replacement {
  std::string_view old_text, new_text;
};

constexpr std::array kReplacements{
    // ptx/pack.cuh: nvcc 13.0 crashes as it checks these braces for narrowing.
    Replacement{"u32{__builtin_bit_cast(u8, value)}", "u32(__builtin_bit_cast(u8, value))"},
    Replacement{"u32{__builtin_bit_cast(u16, value)}", "u32(__builtin_bit_cast(u16, value))"},
    // ptx/memory.cuh: nvcc never ends its inference of address spaces. Unlike NVRTC, it gives shared addresses 32 bits,
    // so the offset still becomes part of the instruction.
    Replacement{"static_cast<u8*>(__cvta_shared_to_generic(address)) + offset",
                "__cvta_shared_to_generic(address + offset)"},
    // CUDA 12 needs these in NVRTC too, and kernels/jit/workarounds.cc says why.
    Replacement{"void set(int e, T value) {", "void set(int e, T value) {\n    static_assert(sizeof(Wide) > 0);"},
    Replacement{"  Acc values[kAllBlocks * kPerBlock];",
                "#if 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ < 1209\n"
                "  Acc values[kAllBlocks * kPerBlock] = {};\n"
                "#else\n"
                "  Acc values[kAllBlocks * kPerBlock];\n"
                "#endif"},
};

}  // namespace

std::string with_nvcc_workarounds(std::string code) {
  for (const auto& [old_text, new_text] : kReplacements) {
    if (const size_t at = code.find(old_text); at != std::string::npos) code.replace(at, old_text.size(), new_text);
  }
  return code;
}

}  // namespace warptune::cli
