// A user's own kernel as a family. Each function takes a bound problem, and throws kInvalidArgument.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "core/spec/formula.h"
#include "kernels/family/family.h"
#include "warptune/v1/results.pb.h"

namespace warptune::kernels::custom {

inline constexpr std::string_view kFamily = "custom";

/// For each parameter, an index into its values.
using Choice = std::vector<int>;

/// The configurations. Kernels that the client compiled have one parameter, whose values are their configurations.
/// For one thread at a time.
class ConfigSpace {
 public:
  ConfigSpace(const v1::Problem& problem, const v1::Device& device);

  [[nodiscard]] const std::vector<std::vector<spec::Value>>& values() const { return values_; }
  /// Whatever the constraints.
  [[nodiscard]] double size() const;

  /// The first constraint that it breaks, or null.
  [[nodiscard]] const std::string* broken_constraint(const Choice& choice) const;

  /// Moves on to the next choice, allowed or not, with the last parameter fastest. False after the last.
  bool advance(Choice& choice) const;

  [[nodiscard]] v1::Candidate candidate(const Choice& choice) const;

  /// Parameters that `config` leaves out take their first values that the constraints allow.
  [[nodiscard]] Choice complete(std::string_view config) const;
  /// The same, but empty if it does not fit.
  [[nodiscard]] std::optional<Choice> find(std::string_view config) const;
  /// The same for a configuration of another revision, whose parameters that have gone since are ignored.
  [[nodiscard]] std::optional<Choice> find_like(std::string_view config) const;

  /// The sizes, the device's facts and the parameters. Valid until the next call.
  [[nodiscard]] const spec::Names& names(const Choice& choice) const;

 private:
  [[nodiscard]] std::vector<std::optional<int>> pins_of(std::string_view config) const;

  const v1::Kernel& kernel_;
  std::vector<std::vector<spec::Value>> values_;
  std::vector<spec::HostFormula> constraints_;
  mutable spec::Names names_;
};

/// It owns every candidate of a custom problem.
const Family& family();

jit::Toolchain toolchain_of(const v1::Kernel& kernel);

Plan make_plan(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate,
               bool line_info = false);

/// Of the definition's reference_call.
Plan reference_plan(const v1::Problem& problem, const v1::Device& device);

/// Null unless the client compiled this candidate.
const v1::Kernel::Variant* variant_of(const v1::Problem& problem, const v1::Candidate& candidate);

}  // namespace warptune::kernels::custom
