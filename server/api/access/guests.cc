#include "server/api/access/guests.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/problem/problem.h"
#include "kernels/ops/custom/custom.h"

namespace warptune::server {
namespace {

constexpr const char* kHiddenFailure = "a custom kernel failed; only the server's own user may see why";

bool is_custom_error(const v1::ProblemError& error) { return error.problem().starts_with("custom "); }

}  // namespace

void refuse_guest(const Caller& caller, std::string_view action) {
  if (!caller.is_guest()) return;
  fail(Code::kPermissionDenied,
       "only the server's own user may {}; do it as that user, or ask them to start the server with --tokens", action);
}

v1::Job cancel_job_as(const Caller& caller, Service& service, int64_t id) {
  if (caller.is_guest() && !caller.is(service.get_job(id).client())) refuse_guest(caller, "cancel another user's job");
  return service.cancel_job(id);
}

v1::LookupResponse lookup_as(const Caller& caller, Service& service, const v1::LookupRequest& request,
                             const Wanted& wanted) {
  try {
    return service.lookup(request, wanted);
  } catch (const Error& error) {
    // Of a lookup's errors, only "no candidate can be served" quotes the compiler.
    if (error.code() == Code::kFailedPrecondition && is_custom(request.problem()) && caller.is_guest())
      throw Error(error.code(), kHiddenFailure);
    throw;
  }
}

std::string get_artifact_as(const Caller& caller, Service& service, const std::string& key) {
  std::string bytes = service.get_artifact(key);
  // A launch names cubins and shared objects, and both are ELF files. The rest is source, PTX and data.
  if (!bytes.starts_with("\177ELF")) refuse_guest(caller, "read a custom kernel's files");
  return bytes;
}

void hide_source_from(const Caller& caller, v1::Trial& trial) {
  if (trial.has_failure() && trial.candidate().family() == kernels::custom::kFamily && caller.is_guest())
    trial.mutable_failure()->set_reason(kHiddenFailure);
}

void hide_source_from(const Caller& caller, const Store& store, v1::Job& job) {
  // A listing leaves a job's errors out, but its status repeats the first.
  const bool has_custom_error =
      job.errors().empty()
          ? job.state() == v1::Job::STATE_FAILED && std::ranges::any_of(store.jobs.errors(job.id()), is_custom_error)
          : std::ranges::any_of(job.errors(), is_custom_error);
  if (!has_custom_error || !caller.is_guest() || caller.is(job.client())) return;
  if (job.state() == v1::Job::STATE_FAILED) job.mutable_status()->set_message(kHiddenFailure);
  for (v1::ProblemError& error : *job.mutable_errors()) {
    if (is_custom_error(error)) error.mutable_status()->set_message(kHiddenFailure);
    for (v1::Trial& trial : *error.mutable_compiled()) hide_source_from(caller, trial);
  }
}

bool is_custom(const v1::Problem& problem) {
  try {
    return problem.has_custom() || normalize(problem).has_custom();
  } catch (const Error&) {
    return false;  // The service refuses it, and says which problem it is.
  }
}

}  // namespace warptune::server
