// Two jobs or two devices, problem by problem.
#include <absl/strings/numbers.h>

#include "core/problem/comparison.h"
#include "server/web/listing.h"
#include "server/web/rows.h"

namespace warptune::server::web {
namespace {

constexpr int64_t kMatchesAPage = 100;

/// The results that the parameter `a` or `b` names.
struct Side {
  Side(const Site& site, const Query& query, const std::string& key) : label(query.text(key)) {
    if (int64_t id = 0; absl::SimpleAtoi(label, &id)) {
      const v1::Job job = site.service.get_job(id);
      if (job.state() == v1::Job::STATE_QUEUED || job.state() == v1::Job::STATE_RUNNING)
        fail(Code::kFailedPrecondition, "job {} has not ended; wait for it", id);
      for (const v1::Result& result : job.results()) entries.push_back(std::make_shared<Entry>(result));
      label = fmt::format("job {} on {}", id, job.device());
      is_bench = job.kind() == v1::JOB_KIND_BENCH;
    } else {
      if (label.empty()) fail(Code::kInvalidArgument, "{} is empty; give a job's number or a device", key);
      label = device_named(site.service, label).name();
      std::ranges::copy_if(*site.index.current(), std::back_inserter(entries),
                           [&](const auto& entry) { return entry->result.device() == label; });
      if (entries.empty()) fail(Code::kNotFound, "{} has no results", label);
    }
    for (const Entry* entry : filtered(entries, query)) results.push_back(&entry->result);
  }

  std::string label;
  bool is_bench = false;
  Entries entries;
  ComparedSide results;  ///< Those that pass the filters.
};

struct Comparison {
  Comparison(const Site& site, const Query& query)
      : a(site, query, "a"),
        b(site, query, "b"),
        own_only(!query.text("own").empty() || a.is_bench || b.is_bench),
        noise(query.text("noise").empty() ? kDefaultNoise : parse_percentage(query.text("noise"), "the noise")),
        matches(match_up(a.results, b.results, own_only, noise)) {
    // Real changes come first, from the worst to the best.
    std::ranges::sort(matches, {}, [](const Match& match) {
      const bool is_comparable = match.is_comparable();
      return std::tuple(!is_comparable, match.verdict == kTooClose, is_comparable ? -match.change() : 0,
                        std::string_view(match.any().problem()));
    });
  }

  Side a, b;
  bool own_only;
  double noise;
  std::vector<Match> matches;
};

}  // namespace

Json compare_view(const Site& site, const Query& query) {
  const Comparison comparison(site, query);
  const std::vector<Match>& matches = comparison.matches;
  const int64_t pages = std::max<int64_t>((std::ssize(matches) + kMatchesAPage - 1) / kMatchesAPage, 1);
  const int64_t page = std::min(query.count("page", 1), pages);
  std::map<std::string, int> verdicts;
  for (const Match& match : matches) ++verdicts[match.verdict];
  const std::optional<double> change = mean_change(matches);
  return {{"a", comparison.a.label},
          {"b", comparison.b.label},
          {"own_only", comparison.own_only},
          {"noise", comparison.noise},
          {"change", change ? Json(*change) : Json()},
          {"verdicts", verdicts},
          {"rows", rows_of(std::span(matches).subspan((page - 1) * kMatchesAPage), match_row, kMatchesAPage)},
          {"page", page},
          {"pages", pages}};
}

Json all_match_rows(const Site& site, const Query& query) {
  return rows_of(Comparison(site, query).matches, match_row);
}

}  // namespace warptune::server::web
