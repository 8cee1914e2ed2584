#include <google/protobuf/util/json_util.h>

#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/input.h"
#include "client/cli/output.h"
#include "client/cli/report.h"
#include "client/rpc/json.h"
#include "core/base/disassembler.h"
#include "core/base/fail.h"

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

}  // namespace

ExitStatus run_show(const Options& options) {
  remark_on_missing_database(options);
  client::Connection connection(options.server, options.db);
  auto request = request_for<v1::ShowCandidateRequest>(options);
  *request.mutable_problem() = send_one_problem(options, connection);
  request.set_config(options.config);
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
