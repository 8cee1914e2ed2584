// The entries of a TOML spec's `arguments`.
#pragma once

#include <optional>

#include "core/spec/files/spec.h"
#include "core/spec/files/toml_section.h"

namespace warptune::spec {

class ArgumentReader {
 public:
  /// The spec must outlive it, and have its sizes, parameters and reference by the first `read`.
  explicit ArgumentReader(Spec& spec) : spec_(spec), kernel_(*spec.problem.mutable_custom()->mutable_definition()) {}

  /// Adds the tensors and scalars that the entry declares to the definition. It is empty for one that is not passed.
  std::optional<v1::Kernel::Argument> read(const toml::node& node);

 private:
  using Argument = v1::Kernel::Argument;
  using Buffer = v1::Kernel::Buffer;

  Argument argument_of(const Section& section);
  void read_type(const Section& section, Argument& argument) const;
  void read_struct(const Section& section, Argument& argument);
  void read_number(const Section& section, Argument& argument);
  Buffer& add_buffer(const Section& section);
  void read_buffer(const Section& section, Argument& argument);
  void read_data(const Section& section, Buffer& buffer);
  /// A buffer that states no type or shape takes the array's.
  v1::Kernel::Data add_array(const std::string& path, Buffer& buffer);

  Spec& spec_;
  v1::Kernel& kernel_;
};

}  // namespace warptune::spec
