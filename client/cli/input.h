// Reads the problems and values that the command line names. Each function throws kInvalidArgument for a mistake.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "client/cli/options.h"
#include "client/rpc/connection.h"
#include "core/spec/files/spec.h"
#include "warptune/error.h"
#include "warptune/v1/problem.pb.h"

namespace warptune::cli {

/// The line that a PROBLEM's words stand for, with the quotes that the shell took off put back.
std::string problem_line(const std::vector<std::string>& words);

/// Returns the problems of PROBLEM or of the file, at least one. It reports a file's unusable parts on stderr.
std::vector<v1::Problem> read_problems(const Options& options);

/// Adds what a job needs of a spec's samples and its Python function.
void add_cases(spec::Spec& kernel, v1::Problem& problem);

/// Returns the problem of a command that takes no sweep.
v1::Problem read_one_problem(const Options& options);

/// Returns the problems in the contents of the file that -f names.
std::vector<v1::Problem> problems_in_file(std::string_view bytes, const Options& options);

/// The bytes of a file, or of stdin for "-", up to the limit for problems, workloads and results.
std::string read_user_file(const std::string& path);

/// Every Nth problem from the Ith on, for "I/N". Shard 0 is shard N, so that a count from 0 covers them all too.
std::vector<v1::Problem> take_shard(std::vector<v1::Problem> problems, std::string_view shard);

/// Reads a time above 0: "500ms", "30s", "2m", "1h", "7d", or a number of seconds.
double parse_seconds(std::string_view text);

/// Runs an RPC, and reports a problem that is too large for the GPU as bad input, unlike a full disk or queue.
template <class Call>
auto with_size_as_input(const Call& call) {
  try {
    return call();
  } catch (const Error& error) {
    if (!std::string_view(error.what()).ends_with("make the problem smaller")) throw;
    throw Error(Code::kInvalidArgument, error.what());
  }
}

/// The spec that the command line names, if it names one.
std::optional<spec::Spec> read_spec(const Options& options);
std::vector<v1::Problem> read_problems(const Options& options, const std::optional<spec::Spec>& kernel);

/// The one problem of a command that compiles it. A spec's files are sent to the server first.
v1::Problem send_one_problem(const Options& options, client::Connection& connection);

}  // namespace warptune::cli
