#include "client/cli/t4.h"

#include <nlohmann/json.hpp>

#include "client/cli/output.h"
#include "core/base/fail.h"
#include "core/base/output_file.h"
#include "core/base/printable.h"
#include "core/problem/custom/custom.h"
#include "core/spec/value.h"

namespace warptune::cli {
namespace {

using T4 = nlohmann::ordered_json;

const char* invalidity_of(const v1::Trial& trial) {
  switch (trial.failure().kind()) {
    case v1::Failure::KIND_UNSPECIFIED:
      return "correct";
    case v1::Failure::KIND_COMPILE:
      return "compile";
    case v1::Failure::KIND_WRONG:
      return "correctness";
    case v1::Failure::KIND_TIMEOUT:
      return "timeout";
    default:
      return "runtime";
  }
}

T4 configuration_of(const v1::Candidate& candidate) {
  T4 configuration = T4::object();
  if (candidate.family() != "custom") configuration["family"] = candidate.family();
  for (const auto& [name, text] : split_config(candidate.config())) {
    const spec::Value value = spec::Value::read(text);
    configuration[name] = value.is_integer() ? T4(value.integer()) : value.is_number() ? T4(value.real()) : T4(text);
  }
  return configuration;
}

T4 record_of(const v1::Trial& trial, const v1::Result& result) {
  T4 times = T4::object();
  for (const double us : trial.timing().samples_us()) times["runtimes"].push_back(us / 1e3);
  T4 measurements = T4::array();
  measurements.push_back(
      {{"name", "time"},
       {"value", trial.has_timing() ? T4(trial.timing().median_us() / 1e3) : T4(trial.failure().reason())},
       {"unit", "ms"}});
  if (trial.has_joules()) measurements.push_back({{"name", "energy"}, {"value", trial.joules()}, {"unit", "J"}});
  return {{"timestamp", date_and_time(result.measured_unix_ms())},
          {"configuration", configuration_of(trial.candidate())},
          {"times", times},
          {"invalidity", invalidity_of(trial)},
          {"correctness", trial.has_timing() ? 1 : 0},
          {"measurements", measurements},
          {"objectives", T4::array({result.objective() == v1::OBJECTIVE_ENERGY ? "energy" : "time"})}};
}

}  // namespace

void write_t4(client::Connection& connection, const v1::Result& result, const std::string& path) {
  if (result.shipped())
    fail(Code::kInvalidArgument, "the result came with warptune, without its trials; tune the problem first");
  v1::ListTrialsRequest request;
  request.set_result_id(result.id());
  T4 document = {{"schema_version", "1.0.0"},
                 {"metadata",
                  {{"timeunit", "milliseconds"},
                   {"problem", result.problem()},
                   {"device", result.device()},
                   {"revision", result.own().revision()},
                   {"reference", result.reference().empty() ? "built in" : result.reference()},
                   {"audited_launches", result.own().audited_launches()}}},
                 {"results", T4::array()}};
  for (const v1::ListTrialsResponse listing = connection.list_all(request); const v1::Trial& trial : listing.trials())
    document["results"].push_back(record_of(trial, result));
  try {
    write_output(path, printable_lines(document.dump(2, ' ', false, T4::error_handler_t::replace)) + '\n');
  } catch (const Error& error) {
    fail(error.code(), "{}; the results are stored, so use `warptune results PROBLEM --t4 FILE`", error.what());
  }
}

}  // namespace warptune::cli
