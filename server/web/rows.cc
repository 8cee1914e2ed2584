#include "server/web/rows.h"

#include <absl/time/time.h>
#include <google/protobuf/util/json_util.h>

#include "core/base/spelling.h"
#include "server/results/reference.h"

namespace warptune::server::web {
namespace {

/// STATE_DONE gives "done".
std::string last_word(const std::string& name) { return lower_case(name.substr(name.rfind('_') + 1)); }

void add_timed_config(const v1::Trial& trial, const std::string& prefix, Json& row) {
  row[prefix + "family"] = trial.candidate().family();
  row[prefix + "config"] = trial.candidate().config();
  row[prefix + "revision"] = trial.revision();
  row[prefix + "time_us"] = if_positive(trial.timing().median_us());
  row[prefix + "low_us"] = if_positive(trial.timing().low_us());
  row[prefix + "high_us"] = if_positive(trial.timing().high_us());
  row[prefix + "joules"] = if_positive(trial.joules());
}

/// ISO 8601, or null for 0.
Json utc_time(int64_t unix_ms) {
  if (unix_ms == 0) return nullptr;
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixMillis(unix_ms), absl::UTCTimeZone());
}

}  // namespace

Json if_positive(double value) { return value > 0 ? Json(value) : Json(); }

Json result_row(const Entry& entry) {
  const v1::Result& result = entry.result;
  const v1::Trial& winner = entry.winner();
  Json row;
  row["problem"] = result.problem();
  row["name"] = result.name();
  row["device"] = result.device();
  add_timed_config(winner, "", row);
  row["tie"] = result.tie();
  row["tflops"] = if_positive(entry.tflops);
  row["gb_per_s"] = if_positive(entry.gb_per_s);
  row["own_time_us"] = if_positive(result.own().timing().median_us());
  row["library_time_us"] = if_positive(library_of(result).timing().median_us());
  row["ratio"] = if_positive(entry.ratio);
  row["loses"] = entry.loses;
  row["objective"] = last_word(v1::Objective_Name(result.objective()));
  row["reference"] = result.reference();
  row["has_reference"] = is_checked_by_reference(result);
  row["audited_launches"] = winner.audited_launches();
  row["tried"] = result.tried();
  row["failed"] = result.failed();
  row["compiler"] = result.compiler();
  row["driver"] = result.driver();
  row["measured_at"] = utc_time(result.measured_unix_ms());
  row["replayed"] = is_replayed(result.device());
  row["stale"] = result.stale();
  row["shipped"] = result.shipped();
  row["imported_by"] = result.imported_by();
  row["cut_short"] = result.cut_short();
  row["disturbed"] = is_disturbed(result);
  row["result_id"] = result.id();
  row["job_id"] = result.job_id();
  add_timed_config(loser_of(result), "other_", row);
  row["share_of_limit"] = if_positive(entry.share_of_limit);
  row["timing_method"] = timing_word(result);
  return row;
}

Json trial_row(const v1::Trial& trial) {
  Json row;
  row["family"] = trial.candidate().family();
  row["config"] = trial.candidate().config();
  row["is_library"] = trial.candidate().library_version() > 0;
  row["time_us"] = if_positive(trial.timing().median_us());
  row["low_us"] = if_positive(trial.timing().low_us());
  row["high_us"] = if_positive(trial.timing().high_us());
  row["samples"] = trial.timing().samples_us_size();
  row["joules"] = if_positive(trial.joules());
  row["predicted_us"] = if_positive(trial.candidate().predicted_us());
  row["finalist"] = trial.finalist();
  row["audited_launches"] = trial.audited_launches();
  row["registers"] = trial.resources().registers();
  row["shared_bytes"] = trial.resources().shared_bytes();
  row["failure"] = trial.has_failure() ? last_word(v1::Failure::Kind_Name(trial.failure().kind())) : "";
  row["reason"] = trial.failure().reason();
  return row;
}

Json job_row(const v1::Job& job) {
  Json row;
  row["id"] = job.id();
  row["kind"] = last_word(v1::JobKind_Name(job.kind()));
  row["state"] = last_word(v1::Job::State_Name(job.state()));
  row["device"] = job.device();
  row["problems"] = job.problem_count();
  row["finished"] = job.finished_count();
  row["problem"] = job.progress().problem();
  row["obstacle"] = job.progress().obstacle();
  row["tried"] = job.progress().tried();
  row["planned"] = job.progress().planned();
  row["best_us"] = if_positive(job.progress().best_us());
  row["submitted_at"] = utc_time(job.submitted_unix_ms());
  row["seconds"] = if_positive(static_cast<double>(job.ended_unix_ms() - job.submitted_unix_ms()) / 1e3);
  row["error"] = job.status().message();
  return row;
}

Json match_row(const Match& match) {
  const auto result_of = [](const Figure& figure) -> const v1::Result& {
    return figure.result != nullptr ? *figure.result : v1::Result::default_instance();
  };
  const v1::Result& any = result_of(match.a.result != nullptr ? match.a : match.b);
  Json row{{"problem", any.problem()},
           {"name", any.name()},
           {"change", match.is_comparable() ? Json(match.change()) : Json()},
           {"verdict", match.verdict},
           {"remarks", remarks_on(match)}};
  for (const auto& [prefix, figure] : {std::pair<std::string, Figure>("a_", match.a), {"b_", match.b}}) {
    row[prefix + "device"] = result_of(figure).device();
    row[prefix + "result_id"] = result_of(figure).id();
    add_timed_config(figure.trial != nullptr ? *figure.trial : v1::Trial::default_instance(), prefix, row);
  }
  return row;
}

Json message_as_json(const google::protobuf::Message& message) {
  google::protobuf::util::JsonPrintOptions style;
  style.preserve_proto_field_names = true;
  std::string text;
  if (!google::protobuf::util::MessageToJsonString(message, &text, style).ok()) {
    fail(Code::kInternal, "cannot write a {} as JSON", message.GetTypeName());
  }
  return Json::parse(text);
}

}  // namespace warptune::server::web
