#include "server/lookup/stamp.h"

#include <link.h>

#include <span>

#include "server/base/short_hash.h"
#include "server/results/results.h"

namespace warptune::server {
namespace {

/// The program's ELF notes, which hold the build ID that the linker computes from its code.
std::string program_notes() {
  std::string notes;
  const auto read_notes = [](dl_phdr_info* object, size_t /*size*/, void* out) {
    for (const auto& segment : std::span(object->dlpi_phdr, object->dlpi_phnum)) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers.
      const auto* start = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
      if (segment.p_type == PT_NOTE) static_cast<std::string*>(out)->append(start, segment.p_memsz);
    }
    return 1;  // The first object is the program, so this stops there.
  };
  dl_iterate_phdr(read_notes, &notes);
  return notes;
}

}  // namespace

std::string stamp_for(const v1::Device& device) {
  static const uint64_t kPlanner = short_hash(program_notes() + compiler_if_installed());
  return std::to_string(short_hash(device.SerializeAsString(), kPlanner));
}

}  // namespace warptune::server
