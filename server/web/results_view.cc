// The table of results, a page at a time or whole.
#include "core/problem/dtype.h"
#include "core/problem/operation.h"
#include "server/web/listing.h"
#include "server/web/rows.h"

namespace warptune::server::web {
namespace {

constexpr int64_t kRowsAPage = 50;

Json sorted_rows(Listing& listing, const Query& query, size_t first, size_t last) {
  sort_part(listing, query.text("sort").empty() ? "-measured_at" : query.text("sort"), first, last);
  Json rows = Json::array();
  for (size_t i = first; i < std::min(last, listing.size()); ++i) rows.push_back(result_row(*listing[i]));
  return rows;
}

}  // namespace

Json results_view(const Site& site, const Query& query) {
  const std::shared_ptr<const Entries> entries = site.index.current();
  Listing listing = filtered(*entries, query);
  const int64_t pages = std::max<int64_t>((std::ssize(listing) + kRowsAPage - 1) / kRowsAPage, 1);
  const int64_t page = std::min(query.count("page", 1), pages);
  return {{"rows", sorted_rows(listing, query, (page - 1) * kRowsAPage, page * kRowsAPage)},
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
    const v1::Job job = site.service.get_job(id);
    Json rows = Json::array();
    for (const v1::Result& result : job.results()) rows.push_back(result_row(Entry(result)));
    return rows;
  }
  const std::shared_ptr<const Entries> entries = site.index.current();
  Listing listing = filtered(*entries, query);
  return sorted_rows(listing, query, 0, listing.size());
}

}  // namespace warptune::server::web
