#pragma once

namespace warptune::server {

/// A front end beside gRPC, such as the dashboard. It serves for as long as it lives.
class Front {
 public:
  virtual ~Front() = default;

  /// Logs where it is. This is called once nothing else can stop the server from starting.
  virtual void announce() const = 0;

  /// From now on it tells health probes that the server is not to be used, and in a word or two why.
  virtual void report_unhealthy(const char* state) = 0;
};

}  // namespace warptune::server
