// warptune's C++ client: tune a problem, look up its best launch, and run it. See docs/clients.md.
//
// Every failure is a warptune::Error. Client, Job and Launch are thread-safe handles that are cheap to copy.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "warptune/error.h"
#include "warptune/tensor.h"

namespace warptune {

namespace client {
class JobWatch;
class ServedLaunch;
class Session;
}  // namespace client

/// Where a lookup's answer comes from.
enum class Source {
  kExact = 1,    ///< Tuned for this problem on this model of GPU.
  kNearest = 2,  ///< A neighbour's configuration that fits this problem.
  kDefault = 3,  ///< The cost model's first choice.
};

struct LaunchInfo {
  std::string problem;  ///< The canonical line.
  std::string device;
  Source source = Source::kDefault;
  std::string family;
  std::string config;
  std::optional<double> time_us;  ///< Measured. Only an exact answer has one.
  std::optional<double> predicted_us;
  bool checked = false;  ///< A reference agreed with this very launch on this problem.
  bool stale = false;    ///< Measured with other kernel source, or another compiler, driver or timing method.
  bool shipped = false;  ///< It came with warptune.
  size_t workspace_bytes = 0;
  Signature signature;
  bool imported = false;  ///< The result behind it was measured elsewhere, and imported or merged.
};

struct LaunchOptions {
  void* stream = nullptr;     ///< A CUstream or cudaStream_t.
  void* workspace = nullptr;  ///< Aligned to 256 bytes. Null for the launcher's own.
  size_t workspace_bytes = 0;
};

/// One way to compute one problem. It needs neither its Client nor the server.
class __attribute__((visibility("default"))) Launch {
 public:
  [[nodiscard]] const LaunchInfo& info() const;

  /// Queues the work on the GPU that holds the output. It never synchronizes, and may be captured in a graph.
  /// Throws kInvalidArgument if the arguments do not match the signature.
  void operator()(std::span<const Argument> arguments, const LaunchOptions& options = {}) const;
  void operator()(std::initializer_list<Argument> arguments, const LaunchOptions& options = {}) const {
    (*this)(std::span(arguments.begin(), arguments.size()), options);
  }

 private:
  friend class Client;
  explicit Launch(std::shared_ptr<const client::ServedLaunch> served);

  std::shared_ptr<const client::ServedLaunch> served_;
};

/// One candidate's time.
struct Measurement {
  std::string family;
  std::string config;
  double time_us = 0;  ///< The median.
  double low_us = 0;   ///< With high_us, a 95% interval for it.
  double high_us = 0;
  std::optional<double> joules;  ///< Measured only where energy is the objective.
  int audited_launches = 0;      ///< How many launches its audit verified. 0 if it had none.
};

/// The outcome of one problem's search.
struct Result {
  std::string problem;
  std::string name;
  std::string device;
  std::optional<Measurement> own;      ///< The fastest of warptune's own kernels.
  std::optional<Measurement> library;  ///< The library's fastest. The faster of the two is served.
  bool tie = false;                    ///< The runner-up is too close to the winner to tell.
  int tried = 0;
  int failed = 0;
  /// What a custom kernel's outputs were compared with: "expression", "problem", "kernel" or "data". Otherwise it is
  /// unchecked: "majority" means only that most configurations agree, "first" that an older release compared them with
  /// the first that ran, and "none" that nothing was compared.
  std::string reference;
  /// The problem's time at the device's arithmetic peak and memory bandwidth, if they are known.
  std::optional<double> limit_us;
};

/// A search on the server. It goes on when its last handle is destroyed.
class __attribute__((visibility("default"))) Job {
 public:
  [[nodiscard]] int64_t id() const;

  /// Returns the results once the job has ended. Throws if a problem failed or the job was cancelled.
  std::vector<Result> wait() const;  // NOLINT(modernize-use-nodiscard): many callers go on to a lookup instead.

  /// Whether the job ended in time, in whatever way.
  [[nodiscard]] bool wait_for(std::chrono::milliseconds timeout) const;

  /// The results so far, in the order of the request. A problem that failed has none.
  [[nodiscard]] std::vector<Result> results() const;

  /// Stops the job. What it has measured is kept.
  void cancel() const;

 private:
  friend class Client;
  explicit Job(std::shared_ptr<client::JobWatch> watch);

  std::shared_ptr<client::JobWatch> watch_;
};

struct ClientOptions {
  std::string address;  ///< [tls://]HOST:PORT or unix:PATH. Empty means WARPTUNE_SERVER, else an embedded server.
  std::string db;       ///< The embedded server's database. Empty means WARPTUNE_DB, else the user's own.
  std::string device;   ///< A model of GPU. Empty means the server's default.
  std::string replay;   ///< A recording to use in place of a GPU.
  /// Accept launches with a custom kernel's host code, which then runs in this process. WARPTUNE_ALLOW_PLUGINS=1 does
  /// too.
  bool allow_plugins = false;
  std::chrono::duration<double> timeout{0};  ///< The deadline of each call to the server. 0 means 120 s.
  std::string token;                         ///< Empty means WARPTUNE_TOKEN, else WARPTUNE_TOKEN_FILE.
  std::string ca;  ///< A file of certificates to trust. Empty means WARPTUNE_CA, else the system's.
};

struct TuneOptions {
  std::chrono::duration<double> budget{0};  ///< For each problem's search. 0 means the server's default.
  std::string strategy;                     ///< "guided" (the default), "random" or "exhaustive".
  int trials = 0;                           ///< The most configurations to try. 0 means no limit.
  uint64_t seed = 0;
  std::string objective;   ///< "time" (the default) or "energy", which adds objective=energy to each problem.
  bool fresh = false;      ///< Measure again what earlier searches have measured.
  int priority = 0;        ///< From -100 to 100. Higher goes first.
  std::string request_id;  ///< If it is not empty, the same request with this id gives the same job.
  std::string device;      ///< A model of GPU that the server has. Empty means the client's.
};

struct LookupOptions {
  bool libraries = true;  ///< False asks for warptune's own kernels only.
  std::string device;     ///< A model of GPU, such as device_of() gives. Empty means the client's.
};

class __attribute__((visibility("default"))) Client {
 public:
  /// Contacts nothing before the first call that needs the server.
  explicit Client(const ClientOptions& options = {});

  /// Queues a search. A problem is one line of text, such as "gemm m=16 n=4096 k=4096 dtype=bf16 b=col", or the path
  /// of a custom kernel's spec and its sizes, such as "saxpy.toml n=1000".
  [[nodiscard]] Job tune(const std::string& problem, const TuneOptions& options = {}) const;
  [[nodiscard]] Job tune(std::span<const std::string> problems, const TuneOptions& options = {}) const;

  /// The best known launch. It starts no CUDA. The first answer to a problem is kept until refresh(), so that a running
  /// program's bits do not change under it. While the server is down, its last answer comes from the disk.
  [[nodiscard]] Launch lookup(const std::string& problem, const LookupOptions& options = {}) const;

  /// Looks up every problem of some sweeps, such as "gemm m=1..64 n=4096 k=4096 dtype=bf16", several at a time. No
  /// later lookup of them calls the server, until refresh().
  void prepare(const std::string& sweep, const LookupOptions& options = {}) const;
  void prepare(std::span<const std::string> sweeps, const LookupOptions& options = {}) const;

  /// Forgets the answers in memory, so that lookups get the server's best again. Launches stay valid.
  void refresh() const;

  /// The model of the GPU that holds an address. Unlike the rest, it starts CUDA.
  [[nodiscard]] static std::string device_of(const void* address);

 private:
  std::shared_ptr<client::Session> session_;
};

}  // namespace warptune
