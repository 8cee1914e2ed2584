#include "client/cli/workloads/collector.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/problem/line.h"

namespace warptune::workloads {
namespace {

constexpr size_t kMostListedLines = 20;

/// Lists the line numbers after the first, for the end of a remark.
std::string further_lines(const std::vector<size_t>& lines) {
  if (lines.size() < 2) return "";
  const size_t listed = std::min(lines.size(), kMostListedLines);
  std::string text = lines.size() == 2 ? " (also line " : " (also lines ";
  for (size_t i = 1; i < listed; ++i) text += fmt::format("{}{}", i > 1 ? ", " : "", lines[i]);
  if (listed < lines.size()) text += fmt::format(" and {} more", lines.size() - listed);
  return text + ")";
}

}  // namespace

void Collector::add(const Words& words) {
  v1::Problem problem = read_words(words);
  try {
    problems_.add(std::move(problem));
  } catch (const Error& error) {
    is_full_ = true;
    refuse(line_, error.what());
  }
}

void Collector::skip(size_t line, std::string_view reason) {
  complete_ = false;
  remark(line, fmt::format("skipped: {}", reason));
}

void Collector::note(std::string_view text) { remark(line_, fmt::format("note: {}", text)); }

void Collector::refuse(size_t line, std::string_view reason) const {
  fail(Code::kInvalidArgument, "{}: {}", place(line), reason);
}

Workload Collector::finish() && {
  Workload workload{std::move(problems_).take(), {}, complete_};
  for (const Remark& each : remarks_) {
    workload.remarks.push_back(fmt::format("{}: {}{}", place(each.lines[0]), each.text, further_lines(each.lines)));
  }
  return workload;
}

void Collector::remark(size_t line, const std::string& text) {
  const auto [position, is_new] = remark_positions_.emplace(text, remarks_.size());
  if (is_new) remarks_.push_back({text, {}});
  std::vector<size_t>& lines = remarks_[position->second].lines;
  if (lines.empty() || lines.back() != line) lines.push_back(line);
}

std::string Collector::place(size_t line) const {
  return line == 0 ? file_name_ : fmt::format("{}:{}", file_name_, line);
}

}  // namespace warptune::workloads
