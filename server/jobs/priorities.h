// Divides a job's total budget by how much time each problem takes in the workload.
#pragma once

#include <chrono>
#include <span>
#include <stop_token>
#include <vector>

#include "server/jobs/task.h"

namespace warptune::server {

/// Whether it is a task to tune that has counts or a total budget.
bool is_weighed(const Task& task);

/// Each problem's count times its predicted time. It takes tens of milliseconds a problem, and is empty if stopped.
std::vector<double> weights_of(const Task& task, const std::stop_token& stop);

/// The budget of problem `index`, once `spent` of `total` is gone. Each problem is sure of a floor, and the rest goes
/// by weight, so what one search leaves over passes to the later ones.
std::chrono::duration<double> share_of(std::chrono::duration<double> total, std::chrono::duration<double> spent,
                                       std::span<const double> weights, size_t index);

}  // namespace warptune::server
