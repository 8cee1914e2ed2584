// Prints results, trials and jobs as tables.
#pragma once

#include <string>

#include "client/cli/options.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::cli {

template <class Message>
using Repeated = google::protobuf::RepeatedPtrField<Message>;

/// The device's name, and a label if its times are replayed or the server chose it for lack of a GPU.
std::string device_label(const std::string& device, bool assumed = false);

/// The problem's name, with its objective if that is energy, or else its line.
std::string problem_label(const std::string& name, const std::string& line);

/// Formats the 95% interval as LOW-HIGH.
std::string interval_of(const v1::Timing& timing);

/// Prints a table for each device, with the winners' figures.
void print_results(const Repeated<v1::Result>& results);

/// Prints the fastest trials first, and the failed ones last with their reasons.
void print_trials(const Repeated<v1::Trial>& trials);

/// Prints a job's results and errors, as JSON or for people, and gives the exit status that they call for.
ExitStatus report_outcome(const v1::Job& job, bool json);

}  // namespace warptune::cli
