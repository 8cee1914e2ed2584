#pragma once

#include <chrono>

#include "warptune/v1/tuner.pb.h"

namespace warptune::cli {

/// One line on stderr that is drawn again and again, and erased in the end. It draws only on a terminal.
class ProgressBar {
 public:
  ProgressBar();
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  void draw(const v1::Job& job) const;

 private:
  bool enabled_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace warptune::cli
