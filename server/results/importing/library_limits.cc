#include <charconv>
#include <map>

#include "core/base/fail.h"
#include "kernels/family/space.h"
#include "kernels/ops/vendor/cudnn.h"
#include "server/results/importing/checks.h"

namespace warptune::server {
namespace {

/// The limits are those of the headers of these versions. Later ones add values, so they get more room.
constexpr uint64_t kKnownCublasLt = 130100;
constexpr uint64_t kKnownCudnn = 91900;
constexpr int64_t kRoomForLaterVersions = 4;

void require_within(const v1::Candidate& candidate, std::string_view key, int64_t value, int64_t least, int64_t most) {
  if (value >= least && value <= most) return;
  fail(Code::kInvalidArgument, "{} has no {}={}; its values run from {} to {}", candidate.family(), key, value, least,
       most);
}

void check_cublaslt_limits(const v1::Problem& problem, const v1::Candidate& candidate, const kernels::Values& config) {
  const int64_t room = candidate.library_version() > kKnownCublasLt ? kRoomForLaterVersions : 1;
  // No header bounds `algo` and `custom`, so theirs lie well above any that the heuristic has offered.
  const std::map<std::string_view, int64_t> highest{{"algo", 127 * room},    {"tile", 634 * room},
                                                    {"stages", 38 * room},   {"inner", 4 * room},
                                                    {"cluster", 51 * room},  {"custom", 1023 * room},
                                                    {"swizzle", room},       {"reduction", 4},
                                                    {"split_k", UINT32_MAX}, {"workspace", problem.workspace_bytes()}};
  for (const auto& [key, value] : config) {
    if (!highest.contains(key)) fail(Code::kInvalidArgument, "cublaslt has no key '{}'", key);
    require_within(candidate, key, value, 0, highest.at(key));
  }
  const auto value_of = [&](const char* key) { return config.contains(key) ? config.at(key) : 0; };
  // It is an int32_t, and the library marks schedules of its own with small negative ones.
  const auto parts = static_cast<int32_t>(value_of("split_k"));
  require_within(candidate, "split_k", parts, -8,
                 problem.has_gemm() ? std::max<int64_t>(problem.gemm().k(), 1) : 65535);
  const int64_t reduction = value_of("reduction");
  if (reduction == 3) fail(Code::kInvalidArgument, "cublaslt has no reduction=3; it has 0, 1, 2 and 4");
  if (parts > 1 && reduction != 0 && reduction != 2) {
    fail(Code::kInvalidArgument,
         "with reduction={}, cublaslt would add its partial sums in the output's type, which no search allows",
         reduction);
  }
}

void check_cudnn_limits(const v1::Candidate& candidate, const kernels::Values& config) {
  constexpr std::string_view kKnob = "knob";
  constexpr int64_t kHighestKnobType = 43, kHighestEngine = 255, kHighestKnobValue = 65535;
  const int64_t room = candidate.library_version() > kKnownCudnn ? kRoomForLaterVersions : 1;
  for (const auto& [key, value] : config) {
    if (key == "workspace") continue;  // Planning the launch checks it.
    if (key == "engine") {
      require_within(candidate, key, value, 0, kHighestEngine * room);
      continue;
    }
    int64_t type = -1;
    if (key.starts_with(kKnob)) std::from_chars(key.data() + kKnob.size(), key.data() + key.size(), type);
    if (type < 0 || type > kHighestKnobType * room) fail(Code::kInvalidArgument, "cudnn has no key '{}'", key);
    require_within(candidate, key, value, -1, kHighestKnobValue);
  }
}

}  // namespace

void check_library_limits(const v1::Problem& problem, const v1::Candidate& candidate) {
  constexpr uint64_t kHighestVersion = 999'999;
  const bool is_cudnn = candidate.family() == kernels::cudnn::kFamily;
  // The first releases of cuDNN's graph API and of cuBLASLt.
  if (const uint64_t version = candidate.library_version();
      version < (is_cudnn ? 8000 : 10100) || version > kHighestVersion)
    fail(Code::kInvalidArgument, "{} has no version {}; give it as the library does, such as 130100",
         candidate.family(), version);
  const kernels::Values config = kernels::parse_config(candidate.config());
  is_cudnn ? check_cudnn_limits(candidate, config) : check_cublaslt_limits(problem, candidate, config);
}

}  // namespace warptune::server
