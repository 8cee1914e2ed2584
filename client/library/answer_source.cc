#include "client/library/answer_source.h"

#include <algorithm>
#include <map>
#include <thread>
#include <utility>

#include "client/rpc/forks.h"
#include "core/problem/problem.h"

namespace warptune::client {
namespace {

using namespace std::chrono_literals;

constexpr auto kProbeLimit = 2s;
constexpr auto kProbeLifetime = 1s;
constexpr auto kFirstOutagePause = 5s;
constexpr auto kLongestOutagePause = 60s;
constexpr auto kFirstRetryPause = 50ms;
constexpr auto kRetryWindow = 1s;

bool is_outage(const Error& error) {
  return error.code() == Code::kUnavailable || error.code() == Code::kDeadlineExceeded;
}

bool has_epilogue(const std::string& line) {
  try {
    const v1::Problem problem = parse_problem(line);
    return problem.has_epilogue() && !problem.has_elementwise();
  } catch (const Error&) {
    return false;  // The server may know more kinds of problem than this client.
  }
}

std::string answer_key(const LookupQuery& query, const std::string& device) {
  const v1::LookupRequest& request = query.request;
  const v1::Capabilities& can = request.capabilities();
  std::string key = fmt::format("answer\n{}\n{}\n{}\n{} {} {}", query.identity, device, request.replay(),
                                request.no_libraries(), can.launcher_level(), can.plugins());
  const std::map<std::string, uint64_t> versions(can.library_versions().begin(), can.library_versions().end());
  for (const auto& [library, version] : versions) key += fmt::format(" {}={}", library, version);
  return key;
}

std::string artifact_key(const std::string& key) { return "artifact\n" + key; }

std::vector<std::string> artifacts_of(const v1::LookupResponse& answer) {
  std::vector<std::string> keys;
  for (const v1::Step& step : answer.launch().steps()) {
    if (step.has_kernel()) keys.push_back(step.kernel().cubin());
    if (step.has_plugin()) keys.push_back(step.plugin().object());
  }
  return keys;
}

}  // namespace

bool is_wanted(Wanted wanted, const v1::LookupResponse& answer) {
  const bool is_exact = answer.source() == v1::LookupResponse::SOURCE_EXACT;
  if (wanted != Wanted::kKnownBest || !is_exact) return is_exact || wanted == Wanted::kAny;
  const auto is_within = [&](double factor) { return answer.time_us() <= factor * answer.library_time_us(); };
  // A caller that falls back on the library has to run the epilogue as a separate kernel.
  return !answer.has_library_time_us() || is_within(1.01) || (is_within(1.1) && has_epilogue(answer.problem()));
}

AnswerSource::AnswerSource(std::shared_ptr<Connection> connection, const ClientOptions& options)
    : connection_(std::move(connection)),
      probe_(options.address, options.db, kProbeLimit, {options.token, options.ca}),
      disk_(connection_->address()) {}

std::optional<v1::LookupResponse> AnswerSource::ask(const LookupQuery& query) {
  std::optional<v1::LookupResponse> stored = from_disk(query);
  // A caller with no cached answer and no fallback of its own has to wait for the server.
  if (!stored && query.wanted == Wanted::kAny) return from_server_with_retries(query);

  std::exception_ptr failure = outage();
  try {
    if (!failure) return from_server(query);
  } catch (const Error& error) {
    if (!is_outage(error)) throw;
    failure = std::current_exception();
    try_server_again();
  }
  if (!stored) std::rethrow_exception(failure);
  return is_wanted(query.wanted, *stored) ? std::move(stored) : std::nullopt;
}

std::string AnswerSource::artifact(const std::string& key) {
  if (std::optional<std::string> bytes = disk_.read(artifact_key(key))) return std::move(*bytes);
  std::string bytes = connection_->get_artifact(key);
  disk_.write(artifact_key(key), bytes);
  return bytes;
}

std::exception_ptr AnswerSource::outage() {
  try {
    claim_grpc();  // Before the lock, which a thread of the parent may have held at a fork.
  } catch (const Error&) {
    return std::current_exception();
  }
  const std::lock_guard lock(mutex_);
  if (probed_generation_ == generation_ && Clock::now() < next_probe_) return outage_;
  probed_generation_ = generation_;
  try {
    probe_.ping();
    outage_ = nullptr;
    pause_ = kProbeLifetime;
  } catch (const Error& error) {
    // A server that refuses is not down. The lookup then goes to it, and gets the refusal.
    outage_ = is_outage(error) ? std::current_exception() : nullptr;
    pause_ = outage_ ? std::clamp<Clock::duration>(2 * pause_, kFirstOutagePause, kLongestOutagePause) : kProbeLifetime;
  }
  next_probe_ = Clock::now() + pause_;
  return outage_;
}

std::optional<v1::LookupResponse> AnswerSource::from_server(const LookupQuery& query) {
  v1::LookupResponse answer = connection_->lookup(query.request);
  if (!answer.has_launch()) return std::nullopt;
  // The artifacts are stored first, so that an answer on the disk is never replaced by one that cannot run.
  for (const std::string& key : artifacts_of(answer)) artifact(key);
  const std::string bytes = answer.SerializeAsString();
  disk_.write(answer_key(query, query.request.device()), bytes);
  disk_.write(answer_key(query, answer.device()), bytes);
  if (!is_wanted(query.wanted, answer)) return std::nullopt;
  return answer;
}

std::optional<v1::LookupResponse> AnswerSource::from_server_with_retries(const LookupQuery& query) {
  const Clock::time_point last_try = Clock::now() + kRetryWindow;
  for (auto pause = kFirstRetryPause;; pause *= 2) {
    try {
      return from_server(query);
    } catch (const Error& error) {
      if (error.code() != Code::kUnavailable || Clock::now() + pause > last_try) throw;
    }
    std::this_thread::sleep_for(pause);
  }
}

std::optional<v1::LookupResponse> AnswerSource::from_disk(const LookupQuery& query) const {
  const std::optional<std::string> bytes = disk_.read(answer_key(query, query.request.device()));
  v1::LookupResponse answer;
  if (!bytes || !answer.ParseFromString(*bytes)) return std::nullopt;
  const auto is_stored = [&](const std::string& key) { return disk_.read(artifact_key(key)).has_value(); };
  if (!std::ranges::all_of(artifacts_of(answer), is_stored)) return std::nullopt;
  return answer;
}

}  // namespace warptune::client
