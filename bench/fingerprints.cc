// Prints hashes of what the kernel families make: their candidates, launches and machine code. It needs no GPU.
// A change that is only meant to reshape the code leaves the output as it was.
#include <elf.h>

#include <CLI/CLI.hpp>
#include <cstring>
#include <map>

#include "core/base/fail.h"
#include "core/base/files.h"
#include "core/base/hash.h"
#include "core/base/paths.h"
#include "core/problem/problem_file.h"
#include "kernels/catalog/catalog.h"
#include "kernels/jit/cubin_cache.h"
#include "test/built_in_device.h"
#include "test/random_problems.h"

namespace warptune {
namespace {

struct Sample {
  v1::Problem problem;
  v1::Device device;
  v1::Candidate candidate;
};

std::string brief_hash(std::string_view bytes) { return sha256(bytes).substr(0, 12); }

std::string label_of(const Sample& sample) {
  return fmt::format("{} {} [{}] {}", sample.candidate.family(), sample.device.name(), sample.problem.text(),
                     sample.candidate.config());
}

/// The executable sections of a cubin, without the names and notes around them.
std::string machine_code_of(const std::string& image) {
  if (image.empty()) return "";
  Elf64_Ehdr header;
  std::memcpy(&header, image.data(), sizeof header);
  std::string code;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    Elf64_Shdr section;
    std::memcpy(&section, image.data() + header.e_shoff + index * sizeof section, sizeof section);
    if ((section.sh_flags & SHF_EXECINSTR) != 0) code += image.substr(section.sh_offset, section.sh_size);
  }
  return code;
}

/// A cubin's key is the hash of its source text, so the keys are left out.
std::string launch_hash(const Sample& sample) {
  v1::Launch launch = kernels::make_plan(sample.problem, sample.device, sample.candidate).launch;
  for (v1::Step& step : *launch.mutable_steps()) step.mutable_kernel()->clear_cubin();
  return kernels::digest_of(launch);
}

/// Prints a line for each family that fits, and returns its best-predicted candidate and an arbitrary one.
std::vector<Sample> list_candidates(const v1::Problem& problem, const v1::Device& device) {
  std::map<std::string, std::vector<v1::Candidate>> by_family;
  try {
    for (const v1::Candidate& each : kernels::candidates(problem, device)) by_family[each.family()].push_back(each);
  } catch (const Error& error) {
    fmt::print("refused {} [{}]\n", device.name(), problem.text());
  }
  std::vector<Sample> samples;
  for (const auto& [family, candidates] : by_family) {
    std::string all;
    for (const v1::Candidate& each : candidates) all += fmt::format("{} {:.6g}\n", each.config(), each.predicted_us());
    fmt::print("space {} {} [{}] {} {}\n", family, device.name(), problem.text(), candidates.size(), brief_hash(all));
    const size_t arbitrary = std::stoull(brief_hash(problem.text()), nullptr, 16) % candidates.size();
    for (const size_t index : {size_t{0}, arbitrary}) {
      samples.push_back({problem, device, candidates[index]});
      fmt::print("launch {} {}\n", label_of(samples.back()), launch_hash(samples.back()));
    }
  }
  return samples;
}

void print_machine_code(const Sample& sample, jit::Compiler& compiler) {
  std::string hashes;
  for (const jit::Source& source : kernels::make_plan(sample.problem, sample.device, sample.candidate).sources) {
    const auto cubin = compiler.request(source, jit::Urgency::kNeeded, {}).get();
    hashes += fmt::format(" {}/{}", brief_hash(machine_code_of(cubin->image)), cubin->registers);
    if (cubin->image.empty()) fmt::print(stderr, "{}\n{}\n", label_of(sample), cubin->log);
  }
  fmt::print("code {}{}\n", label_of(sample), hashes);
}

std::vector<v1::Problem> problems_of(const std::vector<std::string>& suites, int random) {
  std::vector<v1::Problem> problems;
  for (const std::string& suite : suites)
    std::ranges::copy(parse_problem_file(read_file(suite).value(), suite), std::back_inserter(problems));
  test::Dice dice(1);
  for (int round = 0; round < random; ++round) {
    for (const auto make : {test::random_gemm, test::random_conv, test::random_sparse_conv, test::random_pair,
                            test::random_elementwise, test::random_contraction}) {
      problems.push_back(make(dice));
    }
  }
  return problems;
}

}  // namespace
}  // namespace warptune

int main(int argc, char** argv) {
  using namespace warptune;
  std::vector<std::string> suites;
  std::string family_part;
  int random = 20, cubins = 0;
  CLI::App app("Prints hashes of the candidates, launches and machine code of the kernel families");
  app.add_option("suites", suites, "Files of problems")->check(CLI::ExistingFile);
  app.add_option("--random", random, "Random problems of each kind")->capture_default_str();
  app.add_option("--compile", cubins, "Candidates of each family to compile");
  app.add_option("--family", family_part, "Compile only the families whose names contain this");
  CLI11_PARSE(app, argc, argv);

  // Ordered by a hash, so that the first few of a family are spread over the problems.
  std::map<std::string, std::map<std::string, Sample>> by_family;
  for (const v1::Problem& problem : problems_of(suites, random)) {
    for (const char* device : {"h200", "a100"}) {
      for (const Sample& sample : list_candidates(problem, test::built_in(device)))
        by_family[sample.candidate.family()].emplace(brief_hash(label_of(sample)), sample);
    }
  }
  const auto compiler = jit::make_local_compiler(jit::CubinCache(cache_path()));
  for (const auto& [family, samples] : by_family) {
    if (family.find(family_part) == std::string::npos) continue;
    const int wanted = family.find('+') == std::string::npos ? cubins : 0;  // Two launches use other families' code.
    for (int count = 0; const auto& [hash, sample] : samples) {
      if (count++ < wanted) print_machine_code(sample, *compiler);
    }
  }
}
