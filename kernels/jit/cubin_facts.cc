#include "kernels/jit/cubin_facts.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <string>

namespace warptune::jit {
namespace {

std::string_view from(std::string_view bytes, size_t offset) { return bytes.substr(std::min(offset, bytes.size())); }

/// What lies past the end reads as zero.
template <class T>
T record_at(std::string_view bytes, size_t offset) {
  T record{};
  from(bytes, offset).copy(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

std::string_view name_at(std::string_view names, size_t offset) {
  return from(names, offset).substr(0, from(names, offset).find('\0'));
}

/// An entry of .nv.info. One of kSized has `size` bytes after its first four; those that matter here have a symbol and
/// its value.
struct Attribute {
  static constexpr uint8_t kSized = 4, kFrameSize = 0x11, kRegisterCount = 0x2F;
  uint8_t format, kind;
  uint16_t size;
  uint32_t symbol;
  int32_t value;
};

}  // namespace

CubinFacts facts_of_kernel(std::string_view image, std::string_view entry) {
  const auto header = record_at<Elf64_Ehdr>(image, 0);
  const auto section = [&](size_t index) {
    return record_at<Elf64_Shdr>(image, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  const auto contents = [&](const Elf64_Shdr& of) { return from(image, of.sh_offset).substr(0, of.sh_size); };
  std::map<std::string_view, Elf64_Shdr> sections;
  for (size_t index = 0; index < header.e_shnum; ++index)
    sections[name_at(contents(section(header.e_shstrndx)), section(index).sh_name)] = section(index);

  CubinFacts facts;
  const std::string shared = std::string(".nv.shared.").append(entry);
  facts.static_shared_bytes = static_cast<int>(std::min<uint64_t>(sections[shared].sh_size, INT32_MAX));
  // From sm_90 on, the section starts with the system's own kibibyte.
  if (sections.contains(".nv.shared.reserved.0"))
    facts.static_shared_bytes = std::max(facts.static_shared_bytes - 1024, 0);
  const std::string_view attributes = contents(sections[".nv.info"]);
  for (size_t at = 0; at < attributes.size();) {
    const auto attribute = record_at<Attribute>(attributes, at);
    at += 4 + (attribute.format == Attribute::kSized ? attribute.size : 0);
    const auto symbol = record_at<Elf64_Sym>(contents(sections[".symtab"]), attribute.symbol * sizeof(Elf64_Sym));
    if (name_at(contents(sections[".strtab"]), symbol.st_name) != entry) continue;
    if (attribute.kind == Attribute::kRegisterCount) facts.registers = std::max(attribute.value, 0);
    if (attribute.kind == Attribute::kFrameSize) facts.frame_bytes = std::max(attribute.value, 0);
  }
  return facts;
}

}  // namespace warptune::jit
