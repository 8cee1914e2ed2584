// So that a budget goes where the time goes.
#pragma once

#include <chrono>
#include <span>
#include <stop_token>

#include "server/jobs/task.h"

namespace warptune::server {

/// If a task to tune has counts or a total budget, weighs each problem by its count times its predicted time, and puts
/// the heaviest first. It takes tens of milliseconds a problem, and changes nothing if it is stopped.
void put_heaviest_first(Task& task, const std::stop_token& stop);

/// The budget of problem `index`, once `spent` of `total` is gone. Each problem is sure of a floor, and the rest goes
/// by weight, so what one search leaves over passes to the later ones.
std::chrono::duration<double> share_of(std::chrono::duration<double> total, std::chrono::duration<double> spent,
                                       std::span<const double> weights, size_t index);

}  // namespace warptune::server
