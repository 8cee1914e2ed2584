// The Tuner service as plain calls, with none of gRPC's types.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>

#include "client/rpc/channel.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::client {

/// Every call may be made from many threads, and throws an Error with the server's code and message.
class Connection {
 public:
  /// Talks to `address`, else to WARPTUNE_SERVER, else to the owner of database_path(database), which is started
  /// whenever a call finds none. Nothing is contacted before the first call. Only a job or an import creates the
  /// database: until then, calls are answered as by an empty one.
  /// `call_limit` is each call's deadline. With 0, it is long enough for a lookup that compiles on a busy machine.
  Connection(const std::string& address, const std::string& database, std::chrono::duration<double> call_limit = {},
             Credentials credentials = {});
  ~Connection();
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  /// Returns the address that was given, or else the embedded server's socket.
  [[nodiscard]] const std::string& address() const;

  /// It fills in the client as USER@HOST, and a request id, so that a call that is repeated makes no second job.
  v1::Job submit_job(v1::SubmitJobRequest request);
  v1::Job get_job(int64_t id);
  v1::Job cancel_job(int64_t id);

  /// Passes on each state of a job, and returns after the last. Throws kCancelled once `stop` is requested.
  void watch_job(int64_t id, const std::function<void(const v1::Job&)>& on_change, const std::stop_token& stop);

  /// Throws unless the server that would take a lookup answers.
  void ping();

  v1::LookupResponse lookup(const v1::LookupRequest& request);
  v1::ShowCandidateResponse show_candidate(const v1::ShowCandidateRequest& request);
  std::string get_artifact(const std::string& key);
  /// Uploads a file, and returns its key.
  std::string put_artifact(std::string_view bytes);
  /// Uploads the artifacts that the server lacks. The map goes from key to contents.
  void put_missing_artifacts(const std::map<std::string, std::string>& artifacts);
  void prepare_device(const std::string& device);
  v1::ImportResultsResponse import_results(v1::ImportResultsRequest request);
  v1::Job record_timings(v1::RecordTimingsRequest request);
  v1::ProposeConfigsResponse propose_configs(const v1::ProposeConfigsRequest& request);
  v1::Removed forget_problems(const v1::ForgetProblemsRequest& request);
  v1::Removed prune_history(const v1::PruneHistoryRequest& request);

  /// Each of these returns one page of a listing.
  v1::ListJobsResponse list(const v1::ListJobsRequest& request);
  v1::ListCandidatesResponse list(const v1::ListCandidatesRequest& request);
  v1::ListResultsResponse list(const v1::ListResultsRequest& request);
  v1::ListTrialsResponse list(const v1::ListTrialsRequest& request);
  v1::ListDevicesResponse list(const v1::ListDevicesRequest& request);

  /// Returns all pages of a listing, merged.
  template <class Request>
  auto list_all(Request request) {
    auto all = list(request);
    while (!all.next_page_token().empty()) {
      request.set_page_token(all.next_page_token());
      all.clear_next_page_token();
      all.MergeFrom(list(request));
    }
    return all;
  }

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace warptune::client
