#include "kernels/jit/compile_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <string_view>

namespace warptune::jit {
namespace {

constexpr size_t kLongestDefect = 400;

/// The first line that holds any of `marks`, from its start. Empty if there is none.
std::string_view first_line_with(std::string_view log, std::initializer_list<std::string_view> marks) {
  size_t at = std::string_view::npos;
  for (const std::string_view mark : marks) at = std::min(at, log.find(mark));
  if (at == std::string_view::npos) return {};
  const std::string_view rest = log.substr(log.rfind('\n', at) + 1);
  return rest.substr(0, std::min(rest.find('\n'), kLongestDefect));
}

/// The largest N in any "N<unit>". The log has one for each function.
int largest_figure(std::string_view log, std::string_view unit) {
  int largest = 0;
  for (size_t end = log.find(unit, 1); end != std::string_view::npos; end = log.find(unit, end + 1)) {
    const size_t start = log.find_last_not_of("0123456789", end - 1) + 1;
    int figure = 0;
    std::from_chars(log.data() + start, log.data() + end, figure);
    largest = std::max(largest, figure);
  }
  return largest;
}

}  // namespace

void read_log(Cubin& cubin) {
  const std::string_view log = cubin.log;
  if (cubin.image.empty()) {
    // The first two are the C++ front end's forms, and the rest are those of ptxas.
    cubin.defect = first_line_with(log, {"error:", "error #", "error   :", "fatal   :", "undefined reference"});
    if (cubin.defect.empty()) cubin.defect = "the compiler made no code";
    return;
  }
  cubin.registers = largest_figure(log, " registers, ");
  cubin.registers = std::max(cubin.registers, largest_figure(log, " registers\n"));
  cubin.spill_bytes = std::max(largest_figure(log, " bytes spill stores"), largest_figure(log, " bytes spill loads"));

  constexpr std::string_view kSerialized = "Potential Performance Loss";
  if (cubin.spill_bytes > 0) {
    cubin.defect = fmt::format("spills {} bytes of registers", cubin.spill_bytes);
  } else if (const size_t at = log.find(kSerialized); at != std::string_view::npos) {
    cubin.defect = first_line_with(log.substr(at), {kSerialized});
  }
}

}  // namespace warptune::jit
