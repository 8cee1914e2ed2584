// What a guest, another user of the server's host, may not do or see. gRPC and the dashboard share these rules.
#pragma once

#include <string>
#include <string_view>

#include "server/api/access/caller.h"
#include "server/api/service.h"

namespace warptune::server {

/// Throws kPermissionDenied for a guest. `action` completes "may ...", as in "import results".
void refuse_guest(const Caller& caller, std::string_view action);

/// As the Service's methods of these names, for a caller that may be a guest.
v1::Job cancel_job_as(const Caller& caller, Service& service, int64_t id);
v1::LookupResponse lookup_as(const Caller& caller, Service& service, const v1::LookupRequest& request,
                             const Wanted& wanted = {});
std::string get_artifact_as(const Caller& caller, Service& service, const std::string& key);

/// A compiler's messages quote the source. For a guest, these replace the failures of custom kernels by a note, except
/// in the guest's own jobs.
void hide_source_from(const Caller& caller, v1::Trial& trial);
void hide_source_from(const Caller& caller, const Store& store, v1::Job& job);

/// Whether it is a custom kernel's problem, as text or as a message. False for one that is not valid.
bool is_custom(const v1::Problem& problem);

}  // namespace warptune::server
