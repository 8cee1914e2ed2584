// What one search teaches about problems of other sizes. It is worked out once, when the result is stored.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/family/own_family.h"

namespace warptune::server {

/// A kernel that was timed.
struct Lead {
  std::string family;
  /// "key=value,...": the compiled parameters.
  std::string compiled;
  /// The others that the cost model judges, apart from those that divide the work.
  std::string chosen;
  /// The knobs that the search moved off their defaults, with the same exception.
  std::string moved;
  /// Equal for the points of a family that share a cubin.
  uint64_t cubin = 0;
  /// Its measured over its predicted time, as a multiple of the lesson's `scale`.
  double error = 1;
};

struct Lesson {
  double best_us = 0;
  double flops = 0;
  double bytes = 0;
  /// The median of the first leads' measured over predicted times.
  double scale = 1;
  /// The `error` of the kernels that the cost model liked best. Being chosen by it, they tend to disappoint.
  double optimism = 1;
  /// This server's search compiled the leads.
  bool is_compiled = false;
  /// The winner, then the best of each other cubin, fastest first.
  std::vector<Lead> leads;
};

/// How many of each result's leads are kept in memory. Among close neighbours, they are enough.
inline constexpr size_t kBriefLeads = 2;

/// Empty if no own kernel of the search fits the problem today.
std::optional<Lesson> lesson_of(const v1::Problem& problem, const v1::Device& device, const v1::Result& result,
                                std::span<const v1::Trial> trials);

uint64_t cubin_at(const kernels::OwnFamily& family, const kernels::Point& point);

/// For the database. Reading stops after `most_leads`.
std::string format_lesson(const Lesson& lesson);
Lesson parse_lesson(std::string_view text, size_t most_leads);

}  // namespace warptune::server
