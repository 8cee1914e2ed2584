#include "warptune/client.h"

#include <array>
#include <memory_resource>
#include <utility>

#include "client/library/device_of.h"
#include "client/library/session.h"
#include "client/library/signature.h"

namespace warptune {
namespace {

std::optional<Measurement> measurement_of(const v1::Trial& trial) {
  if (!trial.has_timing()) return std::nullopt;
  return Measurement{.family = trial.candidate().family(),
                     .config = trial.candidate().config(),
                     .time_us = trial.timing().median_us(),
                     .low_us = trial.timing().low_us(),
                     .high_us = trial.timing().high_us(),
                     .joules = trial.has_joules() ? std::optional(trial.joules()) : std::nullopt,
                     .audited_launches = trial.audited_launches()};
}

std::vector<Result> results_of(const v1::Job& job) {
  std::vector<Result> results;
  for (const v1::Result& result : job.results()) {
    results.push_back({.problem = result.problem(),
                       .name = result.name(),
                       .device = result.device(),
                       .own = measurement_of(result.own()),
                       .library = measurement_of(result.library()),
                       .tie = result.tie(),
                       .tried = result.tried(),
                       .failed = result.failed(),
                       .reference = result.reference(),
                       .limit_us = result.has_limit_us() ? std::optional(result.limit_us()) : std::nullopt});
  }
  return results;
}

}  // namespace

Launch::Launch(std::shared_ptr<const client::ServedLaunch> served) : served_(std::move(served)) {}

const LaunchInfo& Launch::info() const { return served_->info(); }

void Launch::operator()(std::span<const Argument> arguments, const LaunchOptions& options) const {
  const Signature& signature = served_->info().signature;
  std::array<std::byte, 512> stack;  // Room for some 40 arguments. More go to the heap.
  std::pmr::monotonic_buffer_resource memory(stack.data(), stack.size());
  std::pmr::vector<int32_t> sources(signature.tensors.size() + signature.scalars.size(), &memory);
  std::pmr::vector<void*> tensors(signature.tensors.size(), &memory);
  std::pmr::vector<double> scalars(signature.scalars.size(), &memory);

  client::match_arguments(signature, arguments, sources);
  auto source = sources.begin();
  for (void*& tensor : tensors) tensor = const_cast<void*>(std::get<Tensor>(arguments[*source++].value).data);
  for (double& scalar : scalars) scalar = std::get<double>(arguments[*source++].value);
  served_->launcher().run({.tensors = tensors,
                           .scalars = scalars,
                           .stream = options.stream,
                           .workspace = options.workspace,
                           .workspace_bytes = options.workspace_bytes});
}

Job::Job(std::shared_ptr<client::JobWatch> watch) : watch_(std::move(watch)) {}

int64_t Job::id() const { return watch_->id(); }

std::vector<Result> Job::wait() const {
  while (!watch_->wait_for(std::chrono::hours(1))) {
  }
  const v1::Job job = watch_->latest();
  client::throw_if_unsuccessful(job);
  return results_of(job);
}

bool Job::wait_for(std::chrono::milliseconds timeout) const { return watch_->wait_for(timeout); }

std::vector<Result> Job::results() const { return results_of(watch_->current()); }

void Job::cancel() const { watch_->cancel(); }

Client::Client(const ClientOptions& options) : session_(std::make_shared<client::Session>(options)) {}

Job Client::tune(const std::string& problem, const TuneOptions& options) const {
  return tune(std::span(&problem, 1), options);
}

Job Client::tune(std::span<const std::string> problems, const TuneOptions& options) const {
  return Job(session_->tune(problems, options));
}

Launch Client::lookup(const std::string& problem, const LookupOptions& options) const {
  return Launch(session_->lookup(problem, options));
}

void Client::prepare(const std::string& sweep, const LookupOptions& options) const {
  prepare(std::span(&sweep, 1), options);
}

void Client::prepare(std::span<const std::string> sweeps, const LookupOptions& options) const {
  session_->prepare(sweeps, options);
}

void Client::refresh() const { session_->refresh(); }

std::string Client::device_of(const void* address) { return client::device_holding(address); }

}  // namespace warptune
