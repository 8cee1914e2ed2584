// The dashboard's HTTP server. docs/dashboard.md describes its pages and addresses.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/api/access/gate.h"
#include "server/api/front.h"
#include "server/api/service.h"

namespace warptune::server::web {

struct Settings {
  std::string address = "127.0.0.1:7472";
  bool needs_that_port = false;    ///< Otherwise a free one is taken if it is in use.
  std::vector<std::string> hosts;  ///< Further names by which a browser may reach it.
};

/// It serves until it is destroyed. `gate` must outlive it. Throws if it cannot listen, or may not.
std::unique_ptr<Front> open_dashboard(CurrentService service, const Gate& gate, const Settings& settings);

}  // namespace warptune::server::web
