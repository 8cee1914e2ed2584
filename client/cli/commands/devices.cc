#include <fmt/core.h>

#include "client/cli/commands.h"
#include "client/cli/output.h"
#include "client/rpc/connection.h"
#include "client/rpc/json.h"

namespace warptune::cli {

ExitStatus run_devices(const Options& options) {
  const v1::ListDevicesResponse listing = client::Connection(options.server, options.db).list(v1::ListDevicesRequest());
  if (options.json) {
    for (const auto& entry : listing.devices()) print_line(client::to_json(entry));
    return kDone;
  }
  TextTable table({{"device", kLeft},
                   {"aliases", kLeft},
                   {"product", kLeft},
                   {"arch"},
                   {"SMs"},
                   {"GiB"},
                   {"GPUs"},
                   {"results"},
                   {"", kLeft}});
  for (const auto& entry : listing.devices()) {
    const v1::Device& device = entry.device();
    table.add({device.name(), joined({entry.aliases().begin(), entry.aliases().end()}), device.product(),
               fmt::format("sm_{}", device.architecture()), std::to_string(device.sm_count()),
               std::to_string(device.memory_bytes() >> 30), std::to_string(entry.gpu_count()),
               std::to_string(entry.result_count()),
               joined({entry.is_default() ? "default" : "", entry.recorded() ? "recorded" : ""})});
  }
  table.print();
  if (!listing.no_gpu_reason().empty()) print_remark("The server has no GPU: " + listing.no_gpu_reason());
  return kDone;
}

}  // namespace warptune::cli
