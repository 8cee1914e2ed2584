#include "server/web/listing.h"

#include <algorithm>
#include <compare>
#include <cstring>
#include <functional>
#include <iterator>
#include <span>
#include <sstream>

#include "core/base/spelling.h"
#include "server/web/rows.h"

namespace warptune::server::web {
namespace {

template <class Value>
const Value& chosen_from(const std::map<std::string, Value>& choices, const std::string& word, std::string_view what) {
  if (const auto found = choices.find(word); found != choices.end()) return found->second;
  std::vector<std::string> known;
  for (const auto& [name, value] : choices) {
    if (!name.empty()) known.push_back(name);
  }
  fail(Code::kInvalidArgument, "unknown {} '{}'; {}", what, word, suggest(word, known));
}

/// A word that ends in a digit does not match the start of a longer number, so m=16 does not find m=1600.
bool has_word(const std::string& text, const std::string& word) {
  const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) {
    if (!is_digit(word.back()) || !is_digit(text[at + word.size()])) return true;
  }
  return false;
}

}  // namespace

Listing filtered(const Entries& entries, const Query& query) {
  static const std::map<std::string, bool (*)(const Entry&)> kKinds{
      {"", [](const Entry&) { return true; }},
      {"stale", [](const Entry& entry) { return entry.is_due(); }},
      {"current", [](const Entry& entry) { return !entry.is_due(); }},
      {"losing", [](const Entry& entry) { return entry.loses; }},
      {"shipped", [](const Entry& entry) { return entry.result.shipped(); }},
      {"imported", [](const Entry& entry) { return !entry.result.imported_by().empty(); }},
      {"stored", [](const Entry& entry) { return !entry.result.shipped(); }}};
  const auto is_of_kind = chosen_from(kKinds, query.text("only"), "kind of result");
  const ProblemFilter filter(query.text("op"), query.text("dtype"), query.text("size"));
  const std::string device = query.text("device");
  std::istringstream search(lower_case(query.text("q")));
  const std::vector<std::string> words{std::istream_iterator<std::string>(search), {}};

  Listing listing;
  for (const auto& entry : entries) {
    if ((device.empty() || device == entry->result.device()) && is_of_kind(*entry) && filter.allows(entry->facts) &&
        std::ranges::all_of(words, [&](const std::string& word) { return has_word(entry->searched, word); })) {
      listing.push_back(entry.get());
    }
  }
  return listing;
}

Json sorted_rows(Listing listing, std::string_view key, size_t first, size_t last) {
  using Order = std::partial_ordering;
  static const std::map<std::string, std::function<Order(const Entry&, const Entry&)>> kOrders{
      // strverscmp compares numbers by their value, so m=2 comes before m=16.
      {"problem",
       [](auto& a, auto& b) { return strverscmp(a.result.problem().c_str(), b.result.problem().c_str()) <=> 0; }},
      {"device", [](auto& a, auto& b) { return a.result.device() <=> b.result.device(); }},
      {"family", [](auto& a, auto& b) { return a.winner().candidate().family() <=> b.winner().candidate().family(); }},
      {"time_us", [](auto& a, auto& b) { return a.time_us <=> b.time_us; }},
      {"tflops", [](auto& a, auto& b) { return a.tflops <=> b.tflops; }},
      {"gb_per_s", [](auto& a, auto& b) { return a.gb_per_s <=> b.gb_per_s; }},
      {"share_of_limit", [](auto& a, auto& b) { return a.share_of_limit <=> b.share_of_limit; }},
      {"ratio", [](auto& a, auto& b) { return a.ratio <=> b.ratio; }},
      {"measured_at", [](auto& a, auto& b) { return a.result.measured_unix_ms() <=> b.result.measured_unix_ms(); }}};
  const bool descends = key.starts_with('-');
  const std::string column(key.substr(descends ? 1 : 0));
  const auto& compare = chosen_from(kOrders, column, "column");
  const bool by_ratio = column == "ratio";
  const auto comes_before = [&](const Entry* a, const Entry* b) {
    if (by_ratio && (a->ratio > 0) != (b->ratio > 0)) return a->ratio > 0;  // Those with none come last.
    if (const Order order = compare(*a, *b); is_lt(order) || is_gt(order)) return descends == is_gt(order);
    if (a->result.id() != b->result.id()) return a->result.id() > b->result.id();
    return std::tie(a->result.problem(), a->result.device()) < std::tie(b->result.problem(), b->result.device());
  };
  const auto at = [&](size_t index) {
    return listing.begin() + static_cast<ptrdiff_t>(std::min(index, listing.size()));
  };
  std::nth_element(listing.begin(), at(last), listing.end(), comes_before);
  std::nth_element(listing.begin(), at(first), at(last), comes_before);
  std::sort(at(first), at(last), comes_before);
  return rows_of(std::span(at(first), at(last)), [](const Entry* entry) { return result_row(*entry); });
}

v1::Device device_named(Service& service, const std::string& name) {
  const std::optional<v1::Device> known = service.devices().describe(name);
  return known ? *known : service.devices().resolve(name, "").device;
}

std::string chosen_device(const std::vector<std::string>& devices, const Query& query) {
  std::string device = query.text("device");
  if (device.empty()) return devices.empty() ? "" : devices.front();
  if (std::ranges::count(devices, device) == 0) {
    fail(Code::kNotFound, "{} has no results{}{}", device, devices.empty() ? "" : "; those that have are ",
         join(devices, ", "));
  }
  return device;
}

std::vector<std::string> devices_with_results(const Entries& entries) {
  std::map<std::string_view, std::pair<int, int>> counts;  // The server's own results count first.
  for (const auto& entry : entries) {
    auto& [own, shipped] = counts[entry->result.device()];
    ++(entry->result.shipped() ? shipped : own);
  }
  std::vector<std::string> devices;
  devices.reserve(counts.size());
  for (const auto& [device, count] : counts) devices.emplace_back(device);
  std::ranges::stable_sort(devices, std::greater(), [&](const std::string& device) { return counts[device]; });
  return devices;
}

}  // namespace warptune::server::web
