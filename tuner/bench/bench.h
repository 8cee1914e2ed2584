// The seam between a search and whatever checks and times its candidates: a GPU, a worker process or a recording.
#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/jit/compiler.h"
#include "warptune/error.h"
#include "warptune/v1/launch.pb.h"
#include "warptune/v1/results.pb.h"

namespace warptune::tuner {

/// A candidate that is ready to run.
struct CompiledCandidate {
  v1::Candidate candidate;
  v1::Launch launch;
  std::map<std::string, std::shared_ptr<const jit::Cubin>> cubins;  ///< By key.
};

/// What tells the candidates of one problem apart.
inline std::string identity_of(const v1::Candidate& candidate) { return candidate.family() + ' ' + candidate.config(); }

/// A fault of the candidate, which costs that candidate only. Whatever else a Bench throws is an Error, and ends the
/// job.
class CandidateFailure : public std::runtime_error {
 public:
  CandidateFailure(v1::Failure::Kind kind, const std::string& reason) : std::runtime_error(reason), kind_(kind) {}

  [[nodiscard]] v1::Failure::Kind kind() const noexcept { return kind_; }

 private:
  v1::Failure::Kind kind_;
};

/// The candidates that a bench itself brings to a problem.
struct BenchCandidates {
  std::vector<v1::Candidate> candidates;  ///< A GPU brings the libraries'. A recording brings all that it holds.
  bool closed = false;                    ///< No others can be measured.
};

/// How a candidate's outputs compare with the adopted ones.
struct Vote {
  int64_t nans = 0;     ///< Among those outputs.
  std::string dissent;  ///< Where they differ. Empty if they agree.
};

struct AuditRequest {
  /// It goes on for this long, and for up to `longest_time` if that is too short to catch a rare fault.
  std::chrono::duration<double> fair_time{0};
  std::chrono::duration<double> longest_time{1};
  /// What gives the expected outputs of a custom kernel on new data: its reference kernel, or other configurations.
  std::vector<const CompiledCandidate*> judges;
};

/// For one thread at a time.
class Bench {
 public:
  virtual ~Bench() = default;

  [[nodiscard]] virtual const v1::Device& device() const = 0;

  /// Starts on a problem, and forgets the one before. Throws kResourceExhausted if it does not fit in memory.
  virtual BenchCandidates open(const v1::Problem& problem) = 0;

  /// Returns if the candidate computes the open problem correctly, and throws CandidateFailure if not.
  virtual void check(const CompiledCandidate& compiled) = 0;

  /// One sample of the time of one launch between other kernels, in microseconds, of a candidate that passed. Throws
  /// CandidateFailure if what was timed wrote wrong outputs, or took less time than the device needs.
  virtual double sample(const CompiledCandidate& compiled) = 0;

  /// The same for a launch that follows another of its kind. A recording has no such times.
  virtual std::optional<double> sample_chained(const CompiledCandidate& /*compiled*/) { return std::nullopt; }

  /// One sample of the GPU's energy for one launch, which takes about half a second. May throw CandidateFailure.
  virtual double joules(const CompiledCandidate& /*compiled*/) {
    throw Error(Code::kFailedPrecondition, "energy can be measured only on a GPU; leave --objective out");
  }

  /// Takes what the candidate writes for the right values of the open custom problem's outputs that have no reference.
  /// Throws CandidateFailure if it cannot run, or writes anything else.
  virtual void adopt(const CompiledCandidate& /*compiled*/) {
    throw Error(Code::kFailedPrecondition, "a custom kernel can be tuned only on a GPU");
  }

  /// As check(), but a difference from the adopted outputs is returned.
  virtual Vote vote(const CompiledCandidate& compiled) {
    check(compiled);
    return {};
  }

  /// The hard check of a winner: many launches, on other data and at other addresses. Returns how many it verified.
  /// Throws CandidateFailure. A recording has none to verify.
  virtual int audit(const CompiledCandidate& /*compiled*/, const AuditRequest& /*request*/) { return 0; }

  virtual v1::Conditions conditions() = 0;
};

}  // namespace warptune::tuner
