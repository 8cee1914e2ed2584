#include "server/results/importing/importing.h"

#include <spdlog/spdlog.h>

#include <cmath>

#include "core/base/fail.h"
#include "kernels/catalog/devices.h"
#include "server/results/importing/checks.h"
#include "server/results/replacement.h"

namespace warptune::server {
namespace {

using Imported = v1::ImportResultsResponse;

/// A description that came along counts only for a device that the server does not know.
v1::Device device_of_import(const std::string& name, const v1::ImportResultsRequest& request, Devices& devices) {
  if (checked_note(name, "device's name").empty()) fail(Code::kInvalidArgument, "it names no device");
  const std::string canonical = kernels::canonical_device_name(name);
  // The server's --replay must not turn a real device into a replayed one.
  if (auto real = is_replayed(name) ? std::nullopt : devices.describe(canonical)) return *real;
  const auto sent = std::ranges::find(request.devices(), canonical, &v1::Device::name);
  try {
    const v1::Device known = devices.resolve(name, "").device;
    if (is_replayed(known.name()) == is_replayed(name) || sent == request.devices().end()) return known;
  } catch (const Error& error) {
    if (error.code() != Code::kNotFound || sent == request.devices().end()) throw;
  }
  check_device(*sent);
  return *sent;
}

/// A spreadsheet may have rounded the time.
bool is_same_trial(const v1::Trial& a, const v1::Trial& b) {
  constexpr double kRounding = 1e-6;
  return a.candidate().family() == b.candidate().family() && a.candidate().config() == b.candidate().config() &&
         a.revision() == b.revision() &&
         std::abs(a.timing().median_us() - b.timing().median_us()) <= kRounding * a.timing().median_us();
}

Imported::Entry judge_import(const v1::Result& result, const std::optional<v1::Result>& incumbent, bool replace,
                             const Store& store, const Results& results) {
  Imported::Entry entry;
  entry.set_verdict(incumbent ? Imported::VERDICT_REPLACED : Imported::VERDICT_ADDED);
  if (!incumbent) return entry;
  const bool is_timed_alike = are_timed_alike(result, *incumbent);
  if (is_timed_alike && is_same_trial(result.own(), incumbent->own()) &&
      is_same_trial(result.library(), incumbent->library())) {
    entry.set_verdict(Imported::VERDICT_UNCHANGED);
    return entry;
  }
  const std::string_view reason =
      replace ? ""
              : reason_to_keep(*incumbent, {.origin = Challenger::Origin::kImport, .result = result}, store, results);
  if (reason.empty()) return entry;
  entry.set_verdict(Imported::VERDICT_PASSED_OVER);
  if (!is_timed_alike) {
    entry.set_reason("the server's result was timed between other kernels, and this one back to back (chained)");
    return entry;
  }
  entry.set_reason(fmt::format("the server's result is {}: {:.4g} us against this one's {:.4g} us", reason,
                               winner_of(*incumbent).timing().median_us(), winner_of(result).timing().median_us()));
  return entry;
}

bool is_taken(const Imported::Entry& entry) {
  return entry.verdict() == Imported::VERDICT_ADDED || entry.verdict() == Imported::VERDICT_REPLACED;
}

void log_import(const std::string& client, const v1::Result& result, const Imported::Entry& entry) {
  if (entry.verdict() == Imported::VERDICT_REFUSED)
    spdlog::warn("refused {}'s import of {} on {}: {}", client, result.problem(), result.device(), entry.reason());
  if (!is_taken(entry)) return;
  const v1::Trial& winner = winner_of(result);
  spdlog::info("{} imported {} on {}: {} takes {:.2f} us{}", client, result.problem(), result.device(),
               winner.candidate().family(), winner.timing().median_us(),
               entry.verdict() == Imported::VERDICT_REPLACED ? ", in place of the result before" : "");
}

}  // namespace

v1::ImportResultsResponse import_results(const v1::ImportResultsRequest& request, Devices& devices,
                                         const Results& results, Store& store) {
  constexpr size_t kLongestClient = 128;
  if (!request.trials().empty() && request.trials_size() != request.results_size())
    fail(Code::kInvalidArgument, "give trials for every result, or for none");
  const std::string client =
      request.client().empty() ? "unknown" : checked_note(request.client(), "client", kLongestClient);
  Imported response;
  std::vector<StoredSearch> valid;
  std::vector<Imported::Entry*> entries;
  std::map<std::string, v1::Device> named;
  for (int n = 0; n < request.results_size(); ++n) {
    const v1::Result& given = request.results(n);
    Imported::Entry& entry = *response.add_entries();
    try {
      if (!named.contains(given.device()))
        named.emplace(given.device(), device_of_import(given.device(), request, devices));
      valid.push_back(checked_search(
          given, request.trials().empty() ? v1::ImportResultsRequest::Trials::default_instance() : request.trials(n),
          named.at(given.device())));
      valid.back().result.set_imported_by(client);
      entries.push_back(&entry);
    } catch (const Error& error) {
      if (error.code() == Code::kInternal) throw;
      entry.set_verdict(Imported::VERDICT_REFUSED);
      entry.set_reason(error.what());
      log_import(client, given, entry);
    }
  }
  for (const auto& [name, device] : named) {
    const auto is_its = [&its = device.name()](const StoredSearch& each) { return each.result.device() == its; };
    if (std::ranges::any_of(valid, is_its) && !store.devices.find(device.name())) store.devices.put(device);
  }
  store.searches.add_imported(valid, [&](size_t index, const std::optional<v1::Result>& incumbent) {
    *entries[index] = judge_import(valid[index].result, incumbent, request.replace(), store, results);
    return is_taken(*entries[index]);
  });
  for (size_t n = 0; n < valid.size(); ++n) log_import(client, valid[n].result, *entries[n]);
  return response;
}

}  // namespace warptune::server
