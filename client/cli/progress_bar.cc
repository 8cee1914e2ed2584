#include "client/cli/progress_bar.h"

#include <fmt/core.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "client/cli/output.h"
#include "core/base/environment.h"
#include "core/base/printable.h"

namespace warptune::cli {
namespace {

constexpr int kBarWidth = 20;
constexpr const char* kEraseLine = "\r\033[K";

size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

double fraction_done(const v1::Job& job) {
  const v1::Progress& progress = job.progress();
  const double current = std::min(1.0, static_cast<double>(progress.tried()) / std::max(1, progress.planned()));
  return std::min(1.0, (job.finished_count() + current) / std::max(1, job.problem_count()));
}

std::string activity_of(const v1::Job& job) {
  if (job.state() == v1::Job::STATE_QUEUED) return fmt::format("job {} is queued", job.id());
  const v1::Progress& progress = job.progress();
  return joined({progress.planned() > 0 ? fmt::format("{}/{} tried", progress.tried(), progress.planned()) : "",
                 progress.has_best_us() ? fmt::format("best {} us", figure(progress.best_us())) : "",
                 progress.name().empty() ? progress.problem() : progress.name()},
                "  ");
}

}  // namespace

ProgressBar::ProgressBar() : enabled_(isatty(STDERR_FILENO) == 1 && environment_variable("TERM") != "dumb") {}

ProgressBar::~ProgressBar() {
  if (enabled_) std::fputs(kEraseLine, stderr);
}

void ProgressBar::draw(const v1::Job& job) const {
  if (!enabled_) return;
  const std::string filled(static_cast<size_t>(fraction_done(job) * kBarWidth), '#');
  const auto elapsed = std::chrono::duration_cast<std::chrono::seconds>(std::chrono::steady_clock::now() - start_);
  const std::string line = fmt::format("[{:-<{}}] {}/{}  {} s  {}", filled, kBarWidth, job.finished_count(),
                                       job.problem_count(), elapsed.count(), activity_of(job));
  // A line that wrapped could not be erased.
  std::string shown = printable(line);
  size_t end = std::min(shown.size(), terminal_width() - 1);
  while (end > 0 && (shown[end] & 0xC0) == 0x80) --end;  // Not within a character.
  shown.resize(end);
  std::fputs((kEraseLine + shown).c_str(), stderr);
}

}  // namespace warptune::cli
