// The table of results, a page at a time or whole.
#include "core/problem/dtype.h"
#include "core/problem/operation.h"
#include "server/web/listing.h"
#include "server/web/rows.h"

namespace warptune::server::web {
namespace {

constexpr int64_t kRowsAPage = 50;

std::string sort_key(const Query& query) { return query.text("sort").empty() ? "-measured_at" : query.text("sort"); }

}  // namespace

Json results_view(const Site& site, const Query& query) {
  const std::shared_ptr<const Entries> entries = site.index.current();
  const Listing listing = filtered(*entries, query);
  const int64_t pages = std::max<int64_t>((std::ssize(listing) + kRowsAPage - 1) / kRowsAPage, 1);
  const int64_t page = std::min(query.count("page", 1), pages);
  return {{"rows", sorted_rows(listing, sort_key(query), (page - 1) * kRowsAPage, page * kRowsAPage)},
          {"matching", listing.size()},
          {"total", entries->size()},
          {"page", page},
          {"pages", pages},
          {"operations", operation_names()},
          {"dtypes", dtype_names(NumberFormat::Use::kStored)},
          {"devices", devices_with_results(*entries)}};
}

Json all_result_rows(const Site& site, const Query& query) {
  if (const int64_t id = query.count("job", 0); id != 0) {
    return rows_of(site.service.get_job(id).results(), [](const auto& result) { return result_row(Entry(result)); });
  }
  const std::shared_ptr<const Entries> entries = site.index.current();
  return sorted_rows(filtered(*entries, query), sort_key(query), 0, SIZE_MAX);
}

}  // namespace warptune::server::web
