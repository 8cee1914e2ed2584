// What programs write: recordings, summaries, compilers' output, and a browser's addresses.
#include <google/protobuf/stubs/logging.h>

#include "core/base/encoding.h"
#include "kernels/jit/compile_log.h"
#include "kernels/jit/cubin_facts.h"
#include "server/lookup/nearest/summary.h"
#include "server/web/query.h"
#include "test/fuzz/targets.h"
#include "tuner/replay/recording.h"

namespace warptune::fuzz {
namespace {

void fuzz_recording(std::string_view bytes) {
  const google::protobuf::LogSilencer quiet;
  const tuner::Recording recording = tuner::parse_recording(bytes, "file");
  promise("it names a device", [&] { return !recording.device.name().empty(); });
}

void fuzz_summary(std::string_view bytes) {
  constexpr size_t kMostKernels = 5;
  const server::SearchSummary summary = server::parse_summary(bytes, kMostKernels);
  promise("it reads back", [&] {
    return summary.kernels.size() <= kMostKernels &&
           server::parse_summary(server::format_summary(summary), SIZE_MAX).kernels.size() == summary.kernels.size();
  });
}

void fuzz_compile_log(std::string_view bytes) {
  for (const char* image : {"", "code"}) {
    jit::Cubin cubin{.image = image, .log = std::string(bytes)};
    jit::read_log(cubin);
    promise("a failure or a spill is a defect of one line", [&] {
      const bool is_unfit = cubin.image.empty() || cubin.spill_bytes > 0;
      return cubin.registers >= 0 && !(is_unfit && cubin.defect.empty()) &&
             cubin.defect.find('\n') == std::string::npos;
    });
  }
}

void fuzz_cubin(std::string_view bytes) {
  const jit::CubinFacts facts = jit::facts_of_kernel(bytes, "k");
  promise("its figures are not negative",
          [&] { return facts.registers >= 0 && facts.frame_bytes >= 0 && facts.static_shared_bytes >= 0; });
}

void fuzz_query(std::string_view bytes) {
  const server::web::Query query(bytes);
  const std::string problem = query.text("problem");
  const int64_t page = query.count("page", 1);
  promise("its values are fit to use", [&] { return is_utf8(problem) && page >= 1; });
}

}  // namespace

Targets record_targets() {
  return {{"recording", fuzz_recording},
          {"summary", fuzz_summary},
          {"compile_log", fuzz_compile_log},
          {"cubin", fuzz_cubin},
          {"query", fuzz_query}};
}

}  // namespace warptune::fuzz
