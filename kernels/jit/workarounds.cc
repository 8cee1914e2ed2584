#include "kernels/jit/workarounds.h"

#include <array>
#include <string_view>

namespace warptune::jit {
namespace {

struct Workaround {
  std::pair<int, int> mended_in;
  std::string_view after;
  std::string_view insert;
};

// The test `catalog_with_cuda_12` fails if one of these no longer finds its place.
constexpr std::array kWorkarounds{
    // mainloop/sm90/accumulator.cuh: ptxas serializes a loop of wgmmas whose accumulators start undefined.
    Workaround{{12, 9}, "Acc values[kAllBlocks * kPerBlock]", " = {}"},
    // ptx/pack.cuh: __builtin_bit_cast does not instantiate the class that it casts to.
    Workaround{{12, 9}, "void set(int e, T value) {", " static_assert(sizeof(Wide) > 0);"},
};

}  // namespace

std::string with_workarounds(std::string text, std::pair<int, int> release) {
  for (const auto& [mended_in, after, insert] : kWorkarounds) {
    if (release >= mended_in) continue;
    if (const size_t at = text.find(after); at != std::string::npos) text.insert(at + after.size(), insert);
  }
  return text;
}

}  // namespace warptune::jit
