// The C interface that the Python package calls. It is private to the two: client/python/warptune/_native.py declares
// the same functions, and kAbiVersion changes whenever one of them does.
//
// A function that returns int returns 0, or a gRPC status code whose message warptune_last_error gives. A text that is
// handed out is valid until the same thread's next call.
#include <google/protobuf/util/json_util.h>

#include <cstdint>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include "client/library/device_of.h"
#include "client/library/session.h"
#include "client/library/signature.h"
#include "client/library/tracer.h"
#include "client/rpc/json.h"
#include "core/base/fail.h"
#include "core/launch/shared_memory.h"
#include "core/launch/stream_order.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"

namespace warptune::client {

using JobHandle = std::shared_ptr<JobWatch>;
using LaunchHandle = std::shared_ptr<const ServedLaunch>;

/// An argument without its value.
struct ArgumentLayout {
  const char* name;
  const char* dtype;  ///< Null for a scalar.
  const int64_t* shape;
  const int64_t* strides;  ///< Null for dense and row-major.
  size_t rank;
};

/// The start of a call's block. The tensors' addresses follow it, then the scalars, each in the signature's order.
struct CallHeader {
  const LaunchHandle* launch;
  void* stream;
  void* workspace;
  size_t workspace_bytes;
};

namespace {

constexpr int kAbiVersion = 10;

thread_local std::string last_text;

const char* hand_out(std::string text) {
  last_text = std::move(text);
  return last_text.c_str();
}

template <class Body>
int guarded(const Body& body) noexcept {
  try {
    body();
    return 0;
  } catch (const Error& error) {
    last_text = error.what();
    return static_cast<int>(error.code());
  } catch (const std::exception& error) {
    last_text = error.what();
    return static_cast<int>(Code::kInternal);
  }
}

template <class Message>
Message message_of(const char* json) {
  Message message;
  const auto status = google::protobuf::util::JsonStringToMessage(json, &message);
  if (!status.ok()) fail(Code::kInvalidArgument, "the request is malformed: {}", status.ToString());
  return message;
}

std::string protobuf_json_of(const google::protobuf::Message& message) {
  std::string text;
  std::ignore = google::protobuf::util::MessageToJsonString(message, &text);
  return text;
}

Argument argument_of(const ArgumentLayout& layout) {
  if (layout.dtype == nullptr) return {layout.name, 0.0};
  Tensor tensor{.shape = Dims(std::span(layout.shape, layout.rank))};
  if (layout.strides != nullptr) tensor.strides = Dims(std::span(layout.strides, layout.rank));
  try {
    tensor.dtype = static_cast<DataType>(parse_dtype(layout.dtype, NumberFormat::Use::kCustomKernels));
  } catch (const Error& error) {
    fail(error.code(), "tensor {}: {}", layout.name, error.what());
  }
  return {layout.name, tensor};
}

launch::Arguments arguments_of(const CallHeader* call) {
  const Signature& signature = (*call->launch)->info().signature;
  const auto* tensors = reinterpret_cast<void* const*>(call + 1);
  const auto* scalars = reinterpret_cast<const double*>(tensors + signature.tensors.size());
  return {.tensors = {tensors, signature.tensors.size()},
          .scalars = {scalars, signature.scalars.size()},
          .stream = call->stream,
          .workspace = call->workspace,
          .workspace_bytes = call->workspace_bytes};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int warptune_abi_version() { return kAbiVersion; }

const char* warptune_last_error() { return last_text.c_str(); }

int warptune_client_new(const char* address, const char* db, const char* device, const char* replay, bool allow_plugins,
                        double timeout_seconds, const char* token, const char* ca, Session** client) {
  return guarded([&] {
    *client = new Session({.address = address,
                           .db = db,
                           .device = device,
                           .replay = replay,
                           .allow_plugins = allow_plugins,
                           .timeout = std::chrono::duration<double>(timeout_seconds),
                           .token = token,
                           .ca = ca});
  });
}

void warptune_client_free(Session* client) { delete client; }

int warptune_client_refresh(Session* client) {
  return guarded([&] { client->refresh(); });
}

/// `answer` is as a spec::Answerer, and returns whether it succeeded.
int warptune_client_tune(Session* client, const char* const* problems, size_t count, double budget_seconds,
                         const char* strategy, int trials, uint64_t seed, const char* objective, bool fresh,
                         int priority, const char* request_id, const char* device, bool (*answer)(const char*),
                         JobHandle** job, int64_t* id) {
  return guarded([&] {
    const std::vector<std::string> lines(problems, problems + count);
    const auto answer_or_fail = [&](const std::filesystem::path& folder) {
      if (!answer(folder.c_str())) fail(Code::kInvalidArgument, "the reference failed");
    };
    *job = new JobHandle(client->tune(lines,
                                      {.budget = std::chrono::duration<double>(budget_seconds),
                                       .strategy = strategy,
                                       .trials = trials,
                                       .seed = seed,
                                       .objective = objective,
                                       .fresh = fresh,
                                       .priority = priority,
                                       .request_id = request_id,
                                       .device = device},
                                      answer_or_fail));
    *id = (**job)->id();
  });
}

int warptune_client_prepare(Session* client, const char* const* sweeps, size_t count, bool libraries,
                            const char* device) {
  return guarded([&] {
    client->prepare(std::vector<std::string>(sweeps, sweeps + count), {.libraries = libraries, .device = device});
  });
}

/// Names the GPU with that ordinal or, if the ordinal is negative, the GPU that holds the address.
int warptune_device_of(int ordinal, const void* address, const char** name) {
  return guarded([&] { *name = hand_out(ordinal < 0 ? device_holding(address) : device_numbered(ordinal)); });
}

/// It sets nothing if the answer is not one that is wanted.
int warptune_client_lookup(Session* client, const char* problem, bool libraries, const char* device, Wanted wanted,
                           LaunchHandle** launch, const char** json) {
  return guarded([&] {
    LaunchHandle served = client->lookup(problem, {.libraries = libraries, .device = device}, wanted);
    if (!served) return;
    *json = hand_out(to_json(served->answer()));
    *launch = new LaunchHandle(std::move(served));
  });
}

/// Takes a SubmitJobRequest in Protobuf's JSON.
int warptune_client_submit(Session* client, const char* request, JobHandle** job, int64_t* id) {
  return guarded([&] {
    *job = new JobHandle(client->submit(message_of<v1::SubmitJobRequest>(request)));
    *id = (**job)->id();
  });
}

/// Takes a LookupRequest in Protobuf's JSON.
int warptune_client_read_answer(Session* client, const char* request, const char** json) {
  return guarded([&] {
    *json = hand_out(to_json(client->connection().lookup(client->addressed(message_of<v1::LookupRequest>(request)))));
  });
}

int warptune_client_look_up_anew(Session* client, const char* problem, LaunchHandle** launch, const char** json) {
  return guarded([&] {
    LaunchHandle served = client->look_up_anew(problem);
    *json = hand_out(to_json(served->answer()));
    *launch = new LaunchHandle(std::move(served));
  });
}

int warptune_client_show(Session* client, const char* problem, const char** json) {
  return guarded([&] { *json = hand_out(to_json(client->show(problem))); });
}

/// Takes a ListResultsRequest in Protobuf's JSON.
int warptune_client_list_results(Session* client, const char* request, const char** json) {
  return guarded([&] {
    *json = hand_out(
        to_json(client->connection().list_all(client->addressed(message_of<v1::ListResultsRequest>(request)))));
  });
}

int warptune_client_list_trials(Session* client, int64_t result_id, const char** json) {
  return guarded([&] {
    v1::ListTrialsRequest request;
    request.set_result_id(result_id);
    *json = hand_out(to_json(client->connection().list_all(request)));
  });
}

/// Takes a ProposeConfigsRequest in Protobuf's JSON.
int warptune_client_propose_configs(Session* client, const char* request, const char** json) {
  return guarded([&] {
    *json = hand_out(to_json(client->connection().propose_configs(message_of<v1::ProposeConfigsRequest>(request))));
  });
}

/// Takes a RecordTimingsRequest in Protobuf's JSON.
int warptune_client_record_timings(Session* client, const char* request, const char** json) {
  return guarded([&] {
    *json = hand_out(to_json(client->connection().record_timings(message_of<v1::RecordTimingsRequest>(request))));
  });
}

/// Hands out the canonical line.
int warptune_parse_problem(const char* line, const char** canonical) {
  return guarded([&] { *canonical = hand_out(parse_problem(line).text()); });
}

int warptune_client_put_artifact(Session* client, const char* bytes, size_t size, const char** key) {
  return guarded([&] { *key = hand_out(client->connection().put_artifact({bytes, size})); });
}

int warptune_client_prepare_device(Session* client) {
  return guarded([&] { client->prepare_device(); });
}

void warptune_job_free(JobHandle* job) { delete job; }

/// Fails if the job ends in time but did not succeed.
int warptune_job_wait(const JobHandle* job, int64_t timeout_ms, bool* ended) {
  return guarded([&] {
    *ended = (*job)->wait_for(std::chrono::milliseconds(timeout_ms));
    if (*ended) throw_if_unsuccessful((*job)->latest());
  });
}

int warptune_job_describe(const JobHandle* job, const char** json) {
  return guarded([&] { *json = hand_out(to_json((*job)->current())); });
}

int warptune_job_cancel(const JobHandle* job) {
  return guarded([&] { (*job)->cancel(); });
}

void warptune_launch_free(LaunchHandle* launch) { delete launch; }

int warptune_launch_with_rows(const LaunchHandle* planned, int64_t rows, LaunchHandle** launch) {
  return guarded([&] { *launch = new LaunchHandle(std::make_shared<const ServedLaunch>(**planned, rows)); });
}

/// Calls match_arguments. The caller caches the outcome for later calls with the same layouts.
int warptune_launch_match(const LaunchHandle* launch, const ArgumentLayout* layouts, size_t count, int32_t* sources) {
  return guarded([&] {
    const Signature& signature = (*launch)->info().signature;
    std::vector<Argument> arguments;
    for (const ArgumentLayout& layout : std::span(layouts, count)) arguments.push_back(argument_of(layout));
    match_arguments(signature, arguments, {sources, signature.tensors.size() + signature.scalars.size()});
  });
}

/// Takes one block, because ctypes spends a good part of a microsecond on each parameter.
int warptune_launch_run(const CallHeader* call) {
  return guarded([&] { (*call->launch)->launcher().run(arguments_of(call)); });
}

/// Launches like warptune_launch_run, but ordered against other streams as launch::Arguments describes.
int warptune_launch_run_ordered(void* const* before, size_t before_count, void* const* after, size_t after_count,
                                void** done, const CallHeader* call) {
  return guarded([&] {
    launch::Arguments arguments = arguments_of(call);
    arguments.streams_before = {before, before_count};
    arguments.streams_after = {after, after_count};
    arguments.done = done;
    (*call->launch)->launcher().run(arguments);
  });
}

int warptune_await_event(void* event) {
  return guarded([&] { launch::await_event(static_cast<CUevent>(event)); });
}

/// Hands out the Kernel.Data.Shared in Protobuf's JSON.
int warptune_share_memory(const void* address, size_t bytes, void* stream, launch::SharedCopy** copy,
                          const char** json) {
  return guarded([&] {
    auto made = std::make_unique<launch::SharedCopy>(address, bytes, static_cast<CUstream>(stream));
    *json = hand_out(protobuf_json_of(made->description()));
    *copy = made.release();
  });
}

void warptune_shared_free(launch::SharedCopy* copy) { delete copy; }

int warptune_tracer_new(Tracer** tracer) {
  return guarded([&] { *tracer = new Tracer(); });
}

void warptune_tracer_free(Tracer* tracer) { delete tracer; }

int warptune_tracer_begin_sample(Tracer* tracer) {
  return guarded([&] { tracer->begin_sample(); });
}

int warptune_tracer_end_sample(Tracer* tracer, double* busy_us, int64_t* operations) {
  return guarded([&] {
    const Tracer::Sample sample = tracer->end_sample();
    *busy_us = sample.busy_us;
    *operations = sample.operations;
  });
}

/// Hands out a RecordTimingsRequest with no functions, in Protobuf's JSON.
int warptune_tracer_describe(Tracer* tracer, const char** json) {
  return guarded([&] { *json = hand_out(protobuf_json_of(tracer->describe())); });
}

}  // extern "C"
#pragma GCC visibility pop

}  // namespace warptune::client
