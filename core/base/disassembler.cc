#include "core/base/disassembler.h"

#include "core/base/cuda_folders.h"
#include "core/base/fail.h"
#include "core/base/files.h"
#include "core/base/process.h"

namespace warptune {

std::string disassembled(std::string_view image, bool is_shared_object) {
  const std::filesystem::path nvdisasm = find_cuda_program("nvdisasm"), cuobjdump = find_cuda_program("cuobjdump");
  if (is_shared_object && cuobjdump.empty())
    fail(Code::kFailedPrecondition,
         "the SASS inside host code needs cuobjdump; install the CUDA toolkit, or read the PTX");
  if (nvdisasm.empty())
    fail(Code::kFailedPrecondition, "SASS needs nvdisasm; run `pip install nvidia-cuda-nvdisasm`, or read the PTX");
  const TemporaryFolder folder(std::filesystem::temp_directory_path());
  const std::filesystem::path file = folder.path() / "kernel";
  if (const std::error_code error = write_atomically(file, image))
    fail(Code::kFailedPrecondition, "cannot write {}: {}", file.string(), error.message());
  // cuobjdump runs nvdisasm. A server has threads, so it cannot change its own environment to say where that is.
  ProgramOutcome outcome =
      is_shared_object
          ? run_program({"/usr/bin/env", "NVDISASM_PATH=" + nvdisasm.parent_path().string(), cuobjdump, "-sass", file})
          : run_program({nvdisasm, "-c", file});
  if (!outcome.succeeded) fail(Code::kFailedPrecondition, "the disassembler failed: {}", outcome.output);
  return std::move(outcome.output);
}

}  // namespace warptune
