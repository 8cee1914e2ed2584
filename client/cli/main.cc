// The `warptune` program: its grammar. CLI11 is slow to compile, so only this file and completion.cc include it.
#include <fcntl.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <functional>
#include <sstream>
#include <string_view>
#include <system_error>

#include "client/cli/commands.h"
#include "client/cli/examples.h"
#include "client/cli/output.h"
#include "client/cli/programs.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/operation.h"

namespace warptune::cli {
namespace {

/// `serve` is warptuned, which parses its own flags. Returns only if the command is another.
void exec_if_serve(std::vector<char*> arguments) {
  constexpr std::array<std::string_view, 4> kFlagsWithValues{"--server", "--db", "--device", "--replay"};
  size_t command = 1;
  while (command < arguments.size() && arguments[command][0] == '-') {
    command += std::ranges::count(kFlagsWithValues, arguments[command]) > 0 ? 2 : 1;
  }
  if (command >= arguments.size() || std::string_view(arguments[command]) != "serve") return;

  arguments.erase(arguments.begin() + static_cast<ptrdiff_t>(command));
  exec_program("warptuned", {arguments.begin() + 1, arguments.end()});
}

/// Accepts a decimal number in a range. CLI11 by itself would take 010 for 8, and -1 for a large unsigned number.
template <class Number>
CLI::Validator decimal_in(Number least, Number most, const std::string& remedy) {
  const auto mistake = [=](std::string& text) {
    Number value = 0;
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc() || *end != 0 || value < least || value > most)
      return fmt::format("'{}' is not a whole number{}", text, remedy);
    text = std::to_string(value);
    return std::string();
  };
  return {mistake, ""};
}

CLI::Validator whole_number(uint64_t least, uint64_t most) {
  return decimal_in(least, most, fmt::format(" from {} to {}", least, most));
}

/// Without `range`, the command itself checks the number's.
template <class Number>
CLI::Option* add_number(CLI::App& command, const char* name, Number& value, const char* help,
                        const CLI::Validator& range = decimal_in<int64_t>(INT64_MIN, INT64_MAX,
                                                                          "; write digits only")) {
  return command.add_option(name, value, help)->type_name("N")->transform(range);
}

void add_common_flags(CLI::App& app, Options& options) {
  const auto add = [&](const char* flag, std::string& value, const char* type, const char* help) {
    app.add_option(flag, value, help)->type_name(type)->group("Common options");
  };
  add("--server", options.server, "ADDRESS", "The server (default: WARPTUNE_SERVER, else an embedded one)");
  add("--db", options.db, "FILE", "The embedded server's database (default: WARPTUNE_DB, else your own)");
  add("--device", options.device, "NAME", "A model of GPU, as `warptune devices` lists them");
  add("--replay", options.replay, "NAME", "A recording to use in place of a GPU");
  app.add_flag("--json", options.json, "Print one JSON object a line")->group("Common options");
}

CLI::App& add_command(CLI::App& parent, Options& options, const char* name, ExitStatus (*run)(const Options&),
                      const char* help) {
  CLI::App& command = *parent.add_subcommand(name, help)->callback([&options, run] { options.command = run; });
  add_common_flags(command, options);
  return command;
}

CLI::Option* add_problem(CLI::App& command, Options& options) {
  return command
      .add_option("PROBLEM", options.words,
                  "Such as: gemm m=16 n=4096 k=4096 dtype=bf16 b=col, or: my_kernel.toml n=1000")
      ->type_name("");
}

void add_problems(CLI::App& command, Options& options) {
  add_problem(command, options);
  CLI::Option* file =
      command.add_option("-f,--file", options.file, "Problems, a table of sizes, a log or a config.json; - for stdin")
          ->type_name("FILE");
  const auto for_file = [&](CLI::Option* option) { return option->needs(file)->group("Reading a file"); };
  for_file(command.add_option("--tokens", options.tokens, "A model's token counts: 1,16,512"))->type_name("T,...");
  for_file(add_number(command, "--tp", options.tp, "Split a model's layers over N GPUs"));
  for_file(command.add_option("--dtype", options.dtype, "The type of a model, or of a table's rows that state none"))
      ->type_name("TYPE");
  for_file(command.add_flag("--strict", options.strict, "Fail if any part of the file cannot be used"));
}

void add_filters(CLI::App& command, Options& options) {
  const auto filter = [](CLI::Option* option, const char* type) { return option->type_name(type)->group("Filters"); };
  filter(command.add_option("--op", options.operation, operation_choices()), "NAME");
  filter(command.add_option("--type", options.type, "The type of an operand or of the output"), "TYPE");
  filter(command.add_option("--size", options.sizes, "Ranges of sizes: m=1..128,k=4096.."), "KEY=RANGE,...")
      ->allow_extra_args(false);
}

void add_search(CLI::App& tune, Options& options) {
  tune.add_option("--budget", options.budget, "The longest search for one problem (default: 30s)")->type_name("TIME");
  tune.add_option("--strategy", options.strategy, "How to search (default: guided)")
      ->type_name("guided|random|exhaustive");
  tune.add_option("--objective", options.objective, "What to minimize (default: time)")->type_name("time|energy");
  add_number(tune, "--trials", options.trials, "The most configurations to try", whole_number(1, INT32_MAX));
  add_number(tune, "--seed", options.seed, "For the strategy's random choices (default: 0)",
             whole_number(0, UINT64_MAX));
}

void add_fleet(CLI::App& fleet, Options& options) {
  add_common_flags(*fleet.require_subcommand(1), options);
  CLI::App& tune = add_command(fleet, options, "tune", run_fleet_tune, "Tune on every GPU, and store on --server");
  add_problems(tune, options);
  tune.add_option("--ray", options.ray, "The cluster: HOST:PORT of its head, or auto")
      ->type_name("ADDRESS")
      ->required();
  add_number(tune, "--actors", options.actors, "How many GPUs to ask Ray for (default: all that it has)",
             whole_number(1, INT32_MAX));
  tune.add_flag("--replace", options.replace, "Store a result even where the server's is newer or faster");
  add_search(tune, options);
  tune.get_option("--strategy")->check(CLI::IsMember({"guided", "random", "exhaustive"}).description(""));
}

void add_comparison(CLI::App& compare, Options& options) {
  compare.add_option("SIDES", options.words, "A and B, each a job's number, a database's path or a device")
      ->type_name("")
      ->expected(2)
      ->required();
  compare.add_option("--fail-on-regression", options.regression, "Exit with 1 if B is slower by more than this")
      ->type_name("3%");
  compare.add_option("--noise", options.noise, "How far two runs may drift apart (default: 2%)")->type_name("2%");
  compare.add_flag("--no-libraries", options.no_libraries, "Compare warptune's own kernels, not the winners");
  add_filters(compare, options);
}

void add_db_commands(CLI::App& db, Options& options) {
  const auto add = std::bind_front(add_command, std::ref(db), std::ref(options));
  add_common_flags(*db.require_subcommand(1), options);
  add("check", run_check, "Read all of it, and report any damage");
  add("backup", run_backup, "Write a snapshot, even while it is served")
      .add_option("FILE", options.output, "A new file, or an earlier snapshot")
      ->type_name("")
      ->required();
  CLI::App& merge = add("merge", run_merge, "Take in the results and trials of other databases");
  merge.add_option("FILE", options.words, "Databases or snapshots, which stay as they are")->type_name("")->required();
  add_number(merge, "--after", options.after, "Only the results whose id is higher", whole_number(0, INT64_MAX))
      ->type_name("ID");
  merge.add_flag("--replace", options.replace, "Even where the stored result is newer or faster");

  CLI::App& forget = add("forget", run_forget, "Remove all that is stored about some problems");
  add_problems(forget, options);
  CLI::App& prune = add("prune", run_prune, "Remove superseded searches and ended jobs");
  prune.add_option("--keep", options.keep, "Keep what is younger than this, or 0 for none (default: 30d)")
      ->type_name("TIME");
  for (CLI::App* command : {&forget, &prune})
    command->add_flag("--dry-run", options.dry_run, "Count what would be removed, and remove nothing");
}

void add_commands(CLI::App& app, Options& options) {
  const auto add = std::bind_front(add_command, std::ref(app), std::ref(options));

  CLI::App& tune = add("tune", run_tune, "Search for the fastest launch, and store it");
  add_problems(tune, options);
  add_search(tune, options);
  tune.add_option("--total-budget", options.total_budget, "One budget for all, shared by count times predicted time")
      ->type_name("TIME")
      ->excludes("--budget");
  tune.add_flag("--fresh", options.fresh, "Measure again what earlier searches have measured");
  tune.add_flag("--stale", options.stale, "Only problems whose result is stale; with none named, all of those");
  tune.add_option("--t4", options.t4, "Also write every trial to this file, in the T4 format")->type_name("FILE");
  tune.add_option("--shard", options.shard, "Take every Nth problem, from the Ith on")->type_name("I/N");
  tune.add_flag("--detach", options.detach, "Print the job's number, and do not wait");
  add_number(tune, "--priority", options.priority, "From -100 to 100; higher goes first (default: 0)");
  tune.add_option("--request-id", options.request_id, "Repeating the command with this name gives the same job")
      ->type_name("NAME");
  tune.add_option("--space-file", options.space_file, "Search a table of measured times in place of a PROBLEM")
      ->type_name("FILE")
      ->excludes("PROBLEM", "--file", "--budget", "--total-budget", "--shard", "--detach", "--stale");

  CLI::App& best = add("best", run_best, "Look up the best known launch");
  add_problems(best, options);
  best.add_flag("--no-libraries", options.no_libraries, "Only warptune's own kernels");

  CLI::App& capture = add("capture", run_capture, "Record the products and convolutions of a PyTorch program");
  capture.add_option("-o,--output", options.file, "The problem file to write")->type_name("FILE")->required();
  capture.add_option("COMMAND", options.words, "After --, such as: -- python app.py")->type_name("")->required();

  CLI::App& bench = add("bench", run_bench, "Time one configuration now, beside the library");
  add_problems(bench, options);
  bench.add_option("--config", options.config, "What to time (default: the best own kernel)")->type_name("K=V,...");

  bench.add_option("--against", options.against, "Also time an earlier revision of a custom kernel: last, or its hash")
      ->type_name("REVISION");
  bench.add_flag("--profile", options.profile, "Launch it once in this process, with line information, for ncu")
      ->excludes("--against");

  CLI::App& show = add("show", run_show, "Print a candidate's code, registers, shared memory and occupancy");
  add_problem(show, options)->required();
  show.add_option("--config", options.config, "Which candidate (default: the best own kernel)")->type_name("K=V,...");
  CLI::App& forms = *show.add_option_group("What to print")->require_option(0, 1);
  for (const auto& [form, help] : {std::pair("source", "Its source"),
                                   {"ptx", "Its PTX"},
                                   {"sass", "Its machine code; needs nvdisasm or cuobjdump"},
                                   {"launch", "Its Launch, as a client gets it"},
                                   {"ttir", "Triton's IR"},
                                   {"ttgir", "Triton's IR for the GPU"},
                                   {"llir", "Triton's LLVM IR"}}) {
    forms.add_flag_callback(std::string("--") + form, [&options, name = form] { options.form = name; }, help);
  }
  forms.add_option("--export", options.export_folder, "Write it as CUDA source that needs no warptune")
      ->type_name("DIR");

  CLI::App& space = add("space", run_space, "List a problem's candidates, best predicted first");
  add_problem(space, options)->required();
  add_number(space, "--limit", options.limit, "How many; 0 for all (default: 20, or all with --json)");

  CLI::App& problems = add("problems", run_problems, "Check problems, and print their canonical lines");
  add_problems(problems, options);
  problems.add_flag("--names", options.names, "Print each problem's name too");

  CLI::App& results = add("results", run_results, "List the stored results");
  CLI::Option* problem = add_problem(results, options);
  results.add_flag("--trials", options.list_trials, "List every candidate that was tried")->needs(problem);

  results.add_option("--t4", options.t4, "Write those to this file, in the T4 format")
      ->type_name("FILE")
      ->needs(problem);
  add_filters(results, options);
  CLI::Option* stale = results.add_flag("--stale", options.stale,
                                        "Only those of other source, compiler, driver or timing, or disturbed");
  results.add_flag("--current", options.current, "Only the others")
      ->excludes(stale->group("Filters"))
      ->group("Filters");

  add_comparison(add("compare", run_compare, "Say on which problems B is faster or slower than A"), options);

  CLI::App& exporting = add("export", run_export, "Write the stored results as CSV or JSON lines");
  exporting.add_option("--format", options.format, "The default is csv, unless FILE ends in .jsonl")
      ->type_name("csv|jsonl")
      ->check(CLI::IsMember({"csv", "jsonl"}).description(""));
  exporting.add_option("-o,--output", options.output, "Where to write them (default: stdout)")->type_name("FILE");
  exporting.add_flag("--shipped", options.shipped, "Also those that came with warptune");

  CLI::App& importing = add("import", run_import, "Store the results that `export` wrote elsewhere");
  importing.add_option("FILE", options.file, "CSV or JSON lines; - for stdin")->type_name("")->required();
  importing.add_flag("--replace", options.replace, "Even where the stored result is newer or faster");

  CLI::App& jobs = add("jobs", run_jobs, "List jobs, or show, watch or cancel one");
  CLI::Option* id = add_number(jobs, "ID", options.job, "A job's number")->type_name("");
  CLI::Option* watch = jobs.add_flag("--watch", options.watch, "Wait for the job to end")->needs(id);
  jobs.add_flag("--cancel", options.cancel, "Stop the job")->needs(id)->excludes(watch);

  add_db_commands(*app.add_subcommand("db", "Check, back up, merge or prune databases"), options);

  app.add_subcommand("serve", "Run a server in the foreground");
  add_fleet(*app.add_subcommand("fleet", "Tune on the GPUs of a Ray cluster"), options);

  add("devices", run_devices, "List the models of GPU that the server knows");
  add("doctor", run_doctor, "Check the driver, compiler, libraries, GPUs, database and server");
  add("completion", run_completion, "Print a script that makes a shell complete warptune's words")
      .add_option("SHELL", options.shell, "Which shell")
      ->type_name("bash|zsh|fish")
      ->check(CLI::IsMember({"bash", "zsh", "fish"}).description(""))
      ->required();
}

void add_examples(CLI::App& command, const std::string& path) {
  command.footer(examples_of(path));
  for (CLI::App* inner : command.get_subcommands(nullptr)) add_examples(*inner, path + " " + inner->get_name());
}

/// CLI11 takes an unknown command for one more stray word, and lists those backwards.
std::string mistake_of(const CLI::App& app, const CLI::ParseError& error) {
  for (const CLI::App* command = &app;; command = command->get_subcommands().front()) {
    std::vector<std::string> known;
    for (const CLI::App* inner : command->get_subcommands(nullptr)) {
      if (!inner->get_name().empty()) known.push_back(inner->get_name());
    }
    const std::vector<std::string> stray = command->remaining();
    if (!known.empty() && !stray.empty() && !stray.front().starts_with('-'))
      return fmt::format("unknown command '{}': {}", stray.front(), suggest(stray.front(), known));
    if (command->get_subcommands().empty()) break;
  }
  if (dynamic_cast<const CLI::ExtrasError*>(&error) == nullptr) return error.what();
  return "unexpected on the command line: " + joined(app.remaining(/*recurse=*/true), " ");
}

ExitStatus run(int argc, char** argv) {
  exec_if_serve({argv, argv + argc});

  CLI::App app("Finds the fastest correct way to run a GPU operation, and remembers it.", "warptune");
  Options options;
  app.set_version_flag("--version", "warptune " WARPTUNE_VERSION);
  app.require_subcommand(0, 1);
  add_common_flags(app, options);
  add_commands(app, options);
  add_examples(app, "warptune");
  if (answer_completion(app, {argv + 1, argv + argc})) return kDone;
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    std::ostringstream text;
    app.exit(request, text);
    print_text(text.str());
    return kDone;
  } catch (const CLI::ParseError& error) {
    std::string command;
    for (auto named = app.get_subcommands(); !named.empty(); named = named.front()->get_subcommands())
      command += named.front()->get_name() + " ";
    const std::string mistake = mistake_of(app, error);
    fail(Code::kInvalidArgument, "{}{} `warptune {}--help`", mistake, mistake.ends_with('?') ? " See" : "; see",
         command);
  }
  if (options.command == nullptr) {
    print_remarks(app.help());
    return kBadInput;
  }
  return options.command(options);
}

/// The next file to be opened would take the number of a closed stdout. The placeholder makes writes to stdout fail.
void reserve_standard_descriptors() {
  for (const int number : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(number, F_GETFD) < 0) open("/dev/null", number == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace
}  // namespace warptune::cli

int main(int argc, char** argv) {
  namespace cli = warptune::cli;
  try {
    cli::reserve_standard_descriptors();
    const cli::ExitStatus status = cli::run(argc, argv);
    cli::finish_output();
    return status;
  } catch (const warptune::Error& error) {
    cli::print_error(error.what());
    return cli::exit_status_of(error.code());
  } catch (const std::exception& error) {
    cli::print_error(error.what());
    return cli::kFailed;
  }
}
