#pragma once

#include <memory>
#include <string>

#include "core/launch/step.h"
#include "warptune/v1/launch.pb.h"

namespace warptune::launch {

/// `launch` and `step` must outlive it. The shared object is loaded at the first run, and stays until the process ends.
std::unique_ptr<Step> make_plugin_step(const v1::Launch& launch, const v1::PluginStep& step, std::string object);

}  // namespace warptune::launch
