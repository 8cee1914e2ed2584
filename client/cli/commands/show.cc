#include <google/protobuf/util/json_util.h>

#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/cli/report.h"
#include "client/cli/standalone/standalone.h"
#include "client/rpc/json.h"
#include "core/base/disassembler.h"
#include "core/base/fail.h"
#include "core/base/files.h"
#include "core/base/output_file.h"
#include "core/problem/result.h"

namespace warptune::cli {
namespace {

std::string summary_of(const v1::ShowCandidateResponse& shown) {
  TextTable table({{"kernel", kLeft},
                   {"registers"},
                   {"spill bytes"},
                   {"shared bytes"},
                   {"threads"},
                   {"blocks an SM"},
                   {"occupancy"},
                   {"", kLeft}});
  for (const auto& code : shown.kernels()) {
    const auto number = [&](int value, bool is_known) { return is_known ? std::to_string(value) : "-"; };
    const bool has_geometry = code.threads() > 0;
    table.add({code.entry(), number(code.resources().registers(), code.has_resources()),
               number(code.resources().spill_bytes(), code.has_resources()),
               number(code.resources().shared_bytes(), has_geometry), number(code.threads(), has_geometry),
               number(code.blocks_per_sm(), has_geometry),
               has_geometry ? fmt::format("{:.0f}%", 100 * code.occupancy()) : "-",
               code.key().empty() ? "" : code.defect()});
  }
  return fmt::format("{}\nOn {}\n{} {}\n\n{}", shown.problem().text(),
                     device_label(shown.device(), shown.device_assumed()), shown.candidate().family(),
                     shown.candidate().config(), table.text());
}

std::string launch_as_json(const v1::Launch& launch, bool indents) {
  google::protobuf::util::JsonPrintOptions style;
  style.add_whitespace = indents;
  style.preserve_proto_field_names = true;
  std::string json;
  if (!google::protobuf::util::MessageToJsonString(launch, &json, style).ok())
    fail(Code::kInternal, "cannot print the launch");
  return json;
}

int architecture_of(const std::string& name, client::Connection& connection) {
  const std::string_view real = std::string_view(name).substr(is_replayed(name) ? kReplayPrefix.size() : 0);
  for (const v1::ListDevicesResponse listing = connection.list(v1::ListDevicesRequest());
       const auto& entry : listing.devices()) {
    if (entry.device().name() == name || entry.device().name() == real) return entry.device().architecture();
  }
  fail(Code::kNotFound, "the server does not describe {}; name another device", name);
}

/// Says what a lookup knows of the candidate, in a sentence.
std::string pedigree_of(const v1::ShowCandidateResponse& shown, const Options& options,
                        client::Connection& connection) {
  auto request = request_for<v1::LookupRequest>(options);
  request.mutable_problem()->set_text(shown.problem().text());
  request.set_no_libraries(true);
  const v1::LookupResponse served = connection.lookup(request);
  if (served.family() != shown.candidate().family() || served.config() != shown.candidate().config() ||
      served.source() != v1::LookupResponse::SOURCE_EXACT || !served.checked())
    return fmt::format("It has NOT been checked on this problem on {}. Tune the problem there, and export it again.",
                       shown.device());
  return fmt::format("On {} it passed its check, and took {} us.", shown.device(), figure(served.time_us()));
}

ExitStatus export_kernel(v1::ShowCandidateRequest request, const Options& options, client::Connection& connection) {
  if (request.problem().has_custom())
    fail(Code::kInvalidArgument, "only a built-in kernel is exported; --source prints a custom one with its macros");
  if (options.export_folder->empty()) fail(Code::kInvalidArgument, "--export names no folder; give one, such as .");
  request.add_forms("source");
  const v1::ShowCandidateResponse shown = connection.show_candidate(request);
  for (const auto& code : shown.kernels()) {
    if (!code.defect().empty() || code.key().empty())
      fail(Code::kFailedPrecondition, "this configuration cannot be run: {}",
           code.defect().empty() ? code.log() : code.defect());
  }
  const int architecture = architecture_of(shown.device(), connection);
  const std::string pedigree = pedigree_of(shown, options, connection);
  const Standalone exported = standalone_of(shown, architecture, pedigree);
  const std::filesystem::path stem = std::filesystem::path(*options.export_folder) / exported.name;
  if (std::error_code error; !std::filesystem::create_directories(stem.parent_path(), error) && error)
    fail(Code::kInvalidArgument, "cannot make the folder {}: {}", *options.export_folder, error.message());
  const std::string header = stem.string() + ".h", source = stem.string() + ".cu";
  const std::string first_line = exported.header.substr(0, exported.header.find('\n') + 1);
  if (const auto earlier = read_file(header); earlier && !earlier->empty() && !earlier->starts_with(first_line)) {
    fail(Code::kInvalidArgument, "{} is not this problem's; add name=WORD to the problem, or remove that file", header);
  }
  check_output(source);
  write_output(header, exported.header);
  write_output(source, exported.source);
  print_line(options.json
                 ? client::to_json(shown.candidate(),
                                   {{"problem", shown.problem().text()}, {"header", header}, {"source", source}})
                 : fmt::format("Wrote {} and {}, with {} {}", header, source, shown.candidate().family(),
                               shown.candidate().config()));
  print_remark(pedigree);
  return kDone;
}

}  // namespace

ExitStatus run_show(const Options& options) {
  remark_on_missing_database(options);
  client::Connection connection(options.server, options.db);
  auto request = request_for<v1::ShowCandidateRequest>(options);
  *request.mutable_problem() = send_one_problem(options, connection);
  request.set_config(options.config);
  if (options.export_folder) return export_kernel(request, options, connection);
  if (!options.form.empty() && options.form != "sass" && options.form != "launch") request.add_forms(options.form);
  v1::ShowCandidateResponse shown = connection.show_candidate(request);

  ExitStatus status = kDone;
  for (auto& code : *shown.mutable_kernels()) {
    if (code.key().empty()) {
      print_error(code.log().empty() ? code.defect() : "it does not compile:\n" + code.log());
      status = kFailed;
    } else if (options.form == "sass") {
      (*code.mutable_forms())["sass"] = disassembled(connection.get_artifact(code.key()), code.threads() == 0);
    }
  }
  if (options.form == "launch") {
    print_text(launch_as_json(shown.launch(), !options.json) + '\n');
  } else if (options.json) {
    print_line(client::to_json(shown));
  } else {
    for (const auto& code : shown.kernels()) {
      if (code.forms().contains(options.form)) print_text(code.forms().at(options.form) + '\n');
    }
  }
  if (!options.json && status == kDone) (options.form.empty() ? print_text : print_remarks)(summary_of(shown));
  return status;
}

}  // namespace warptune::cli
