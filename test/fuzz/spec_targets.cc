// Custom kernels' specs, and the files that they name.
#include <algorithm>
#include <fstream>

#include "core/problem/dtype.h"
#include "core/spec/files/spec.h"
#include "core/spec/formula.h"
#include "core/spec/npy.h"
#include "kernels/catalog/devices.h"
#include "kernels/ops/custom/custom.h"
#include "test/fuzz/targets.h"
#include "test/scratch_folder.h"

namespace warptune::fuzz {
namespace {

void fuzz_formula(std::string_view bytes) {
  const spec::Names names{{"n", {int64_t{1000}}}, {"x", {0.5}}, {"type", {"half"}}};
  const spec::HostFormula formula(bytes);
  const std::string text = formula(names).text();
  promise("it gives one answer", [&] { return formula(names).text() == text; });
}

void fuzz_npy(std::string_view bytes) {
  const spec::Array array = spec::read_npy(bytes);
  promise("its elements fill its shape", [&] {
    size_t size = dtype_bytes(array.dtype);
    for (const int64_t extent : array.shape) size *= static_cast<size_t>(extent);
    return size == array.elements.size();
  });
  for (const v1::DataType dtype : {v1::DATA_TYPE_BF16, v1::DATA_TYPE_E4M3, v1::DATA_TYPE_I64})
    spec::converted(array, dtype);
}

/// A path with a slash or an escape could lead out of the folder.
bool may_leave_folder(std::string text) {
  for (size_t at = 0; (at = text.find(" // ", at)) != std::string::npos;) text.replace(at, 4, "    ");
  return text.find_first_of("/\\") != std::string::npos;
}

spec::Spec spec_of(const char* name, std::string_view text, std::string_view source = "#include \"k.h\"\n") {
  static const test::ScratchFolder kFolder;
  for (const auto& [file, bytes] :
       {std::pair(name, text), {"k.cu", source}, {"k.h", "#include <k.cu>"}, {"k.bin", "1234"}})
    std::ofstream(kFolder / file, std::ios::binary) << bytes;
  return spec::read_spec(kFolder / name);
}

void check_spec(const char* name, std::string_view bytes) {
  pass_over_if(may_leave_folder(std::string(bytes)));
  const v1::Device& device = kernels::built_in_devices().front();
  for (const v1::Problem& problem : spec::problems_of(spec_of(name, bytes), "")) {
    const kernels::custom::ConfigSpace space(problem, device);
    const kernels::custom::Choice first(space.values().size());
    if (space.broken_constraint(first) == nullptr) kernels::custom::make_plan(problem, device, space.candidate(first));
  }
}

void fuzz_toml_spec(std::string_view bytes) { check_spec("k.toml", bytes); }

void fuzz_t1_spec(std::string_view bytes) {
  // A generator may make a gibibyte.
  const auto is_digit = [](char c) { return c >= '0' && c <= '9'; };
  const bool has_large_number =
      !std::ranges::search_n(bytes, 4, true, {}, is_digit).empty() || bytes.find_first_of("*<") != bytes.npos;
  pass_over_if(bytes.find("Generator") != bytes.npos && has_large_number);
  check_spec("k.json", bytes);
}

void fuzz_includes(std::string_view bytes) {
  pass_over_if(may_leave_folder(std::string(bytes)));
  const spec::Spec read = spec_of("k.toml", "source = 'k.cu'", bytes);
  promise("the source is kept",
          [&] { return read.artifacts.at(read.problem.custom().definition().files().at("k.cu")) == bytes; });
}

}  // namespace

Targets spec_targets() {
  return {{"formula", fuzz_formula},
          {"npy", fuzz_npy},
          {"toml_spec", fuzz_toml_spec},
          {"t1_spec", fuzz_t1_spec},
          {"includes", fuzz_includes}};
}

}  // namespace warptune::fuzz
