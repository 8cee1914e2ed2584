// The summary of a search: its fastest kernels and the cost model's errors, from which other sizes are answered.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/family/own_family.h"

namespace warptune::server {

/// A kernel that was timed.
struct TimedKernel {
  std::string family;
  /// The compile-time parameters, as "key=value,...".
  std::string compiled;
  /// The launch-time parameters that the cost model chooses, without those that divide the work.
  std::string chosen;
  /// The fine-tuning parameters that the search changed, without those that divide the work.
  std::string moved;
  /// A hash that is equal for the configurations of a family that share a cubin.
  uint64_t cubin = 0;
  /// Its measured over its predicted time, as a multiple of the summary's `scale`.
  double error = 1;
};

struct SearchSummary {
  double best_us = 0;
  double flops = 0;
  double bytes = 0;
  /// The median ratio of measured to predicted time among the fastest kernels.
  double scale = 1;
  /// The `error` of the best-predicted kernels. Choosing them by prediction favours those that are overrated.
  double optimism = 1;
  /// Whether this server's search compiled the kernels.
  bool is_compiled = false;
  bool is_chained = false;
  /// The winner, then the best of each other cubin, fastest first.
  std::vector<TimedKernel> kernels;
};

/// How many of each result's kernels are kept in memory. Among close neighbours, they are enough.
inline constexpr size_t kBriefKernels = 2;

/// Empty if no own kernel of the search fits the problem today.
std::optional<SearchSummary> summarize(const v1::Problem& problem, const v1::Device& device, const v1::Result& result,
                                       std::span<const v1::Trial> trials);

uint64_t cubin_at(const kernels::OwnFamily& family, const kernels::Point& point);

/// These convert to and from the text in the database. Parsing stops after `most_kernels`.
std::string format_summary(const SearchSummary& summary);
SearchSummary parse_summary(std::string_view text, size_t most_kernels);

}  // namespace warptune::server
