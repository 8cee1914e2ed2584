// Makes the cases of a spec's problem: from its samples, and by asking its Python function.
#pragma once

#include <functional>

#include "core/spec/files/spec.h"

namespace warptune::spec {

/// Has client/python/warptune/_reference.py answer the question in a folder. Throws if that fails.
using Answerer = std::function<void(const std::filesystem::path& folder)>;

/// Adds the cases that a bound problem needs for a job, if any, and their files to the spec's artifacts.
void add_cases(Spec& spec, v1::Problem& problem, const Answerer& answer);

}  // namespace warptune::spec
