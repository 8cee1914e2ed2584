#pragma once

#include <CLI/CLI.hpp>

namespace warptune::server {

/// Adds --config, a TOML file whose keys are the app's long flags. CLI11's own reader takes only a dialect of INI.
void add_config_flag(CLI::App& app);

}  // namespace warptune::server
