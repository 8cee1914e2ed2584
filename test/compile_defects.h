#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "kernels/jit/compiler.h"

namespace warptune::test {

/// Sources by a label that tells the reader of a failure which one it was.
using LabelledSources = std::multimap<std::string, jit::Source>;

/// Compiles each different source once, on all cores. Gives "label: defect" for those that are unfit to run.
inline std::vector<std::string> defects_of(const LabelledSources& sources) {
  struct Job {
    const LabelledSources::value_type* labelled;
    std::string defect;
  };
  std::map<std::string, Job> jobs;
  for (const auto& labelled : sources) jobs.try_emplace(jit::key_of(labelled.second), Job{&labelled});

  std::atomic<size_t> next = 0;
  std::vector<std::future<void>> workers(std::max(1U, std::thread::hardware_concurrency()));
  for (std::future<void>& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (size_t index = next++; index < jobs.size(); index = next++) {
        Job& job = std::next(jobs.begin(), static_cast<ptrdiff_t>(index))->second;
        job.defect = jit::compile(job.labelled->second).defect;
      }
    });
  }
  for (std::future<void>& worker : workers) worker.get();

  std::vector<std::string> defects;
  for (const auto& [key, job] : jobs) {
    if (!job.defect.empty()) defects.push_back(job.labelled->first + ": " + job.defect);
  }
  return defects;
}

}  // namespace warptune::test
