#include "server/base/waiting.h"

#include "core/base/fail.h"

namespace warptune::server {
namespace {

void throw_unless(const Wanted& wanted) {
  if (wanted && !wanted()) fail(Code::kCancelled, "the call was cancelled while its kernel was compiling");
}

}  // namespace

CompilesWhileWanted::CompilesWhileWanted(jit::Compiler& compiler, Wanted wanted)
    : compiler_(compiler), wanted_(std::move(wanted)) {}

CompilesWhileWanted::~CompilesWhileWanted() { done_.request_stop(); }

jit::PendingCubin CompilesWhileWanted::request(const jit::Source& source, jit::Urgency urgency, std::stop_token) {
  throw_unless(wanted_);
  auto wait = [wanted = wanted_, pending = compiler_.request(source, urgency, done_.get_token())] {
    while (pending.wait_for(kLongestPollInterval) == std::future_status::timeout) throw_unless(wanted);
    return pending.get();
  };
  return std::async(std::launch::deferred, std::move(wait));
}

}  // namespace warptune::server
