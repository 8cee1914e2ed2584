// A family's search space, declared as data: parameters, derived values and constraints in the expression language.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/expr/integer_program.h"
#include "kernels/family/name_index.h"

namespace warptune::kernels {

using Values = std::map<std::string, int64_t, std::less<>>;

/// "key=value,key=value". Throws kInvalidArgument.
Values parse_config(std::string_view config);

class Space;

/// One configuration, with the facts and everything derived from them. The space must outlive it.
class Point {
 public:
  int64_t operator[](const HashedName& name) const;
  [[nodiscard]] double real(const HashedName& name) const { return static_cast<double>((*this)[name]); }
  [[nodiscard]] unsigned u32(const HashedName& name) const { return static_cast<unsigned>((*this)[name]); }
  [[nodiscard]] bool is(const HashedName& name) const { return (*this)[name] != 0; }

  /// The parameters, in the order of their declaration.
  [[nodiscard]] std::string config() const;
  /// The values that are compiled in. Points for which they are equal share a cubin.
  [[nodiscard]] std::vector<int64_t> compiled_values() const;

 private:
  friend class Space;
  Point(const Space& space, size_t size) : space_(&space), values_(size) {}

  const Space* space_;
  std::vector<int64_t> values_;
};

/// Declarations are evaluated in order, and each may use the names before it. Names must be string literals.
class Space {
 public:
  struct Parameter {
    std::string_view name;
    std::vector<int64_t> values;  ///< Ascending.
    bool is_knob = false;
    size_t slot = 0;
    bool is_size_specific = false;
  };

  /// Numbers that describe the problem and the device.
  Space& facts(std::initializer_list<std::string_view> names);
  /// A parameter that the cost model judges, so that every value is enumerated.
  Space& choose(std::string_view name, std::vector<int64_t> values);
  /// A parameter that only measuring can judge. It starts at its default, and a search moves it along `steps`.
  /// Any value between the first step and the last is legal.
  Space& knob(std::string_view name, std::vector<int64_t> steps, std::string_view default_value);
  Space& let(std::string_view name, std::string_view value);
  /// Without it the kernel would be wrong, or would not launch.
  Space& require(std::string_view condition, std::string_view reason);
  /// The same for a condition on facts alone, ahead of all that has been declared.
  Space& require_first(std::string_view condition, std::string_view reason);
  /// Without it the kernel is legal, but not worth a search's time.
  Space& prefer(std::string_view condition);
  /// Marks parameters that divide the tiles among the SMs. A tuned value of theirs is not carried to another size.
  Space& size_specific(std::initializer_list<std::string_view> names);
  /// The values that are compiled in. Kernels that differ only in the last are much alike.
  Space& compiled(std::initializer_list<std::string_view> names);

  enum class Reach { kPreferred, kLegal };

  /// Visits every point that has the `pinned` values. Returns the reason of the furthest requirement that failed.
  /// Throws kInvalidArgument for a pin that is not a parameter, or not one of its values.
  std::string walk(const Values& facts, const Values& pinned, Reach reach,
                   const std::function<void(const Point&)>& visit) const;

  /// Whether any legal point has the `pinned` values.
  [[nodiscard]] bool allows(const Values& facts, const Values& pinned) const;

  /// A zero for each fact, for a problem that a first requirement rules out.
  [[nodiscard]] Values zero_facts() const;

  [[nodiscard]] std::span<const Parameter> parameters() const { return parameters_; }
  [[nodiscard]] std::span<const std::string_view> compiled() const { return compiled_; }
  [[nodiscard]] size_t slot_of(const HashedName& name) const;

 private:
  enum class Kind { kChoose, kKnob, kLet, kRequire, kPrefer };
  struct Declaration {
    Kind kind;
    size_t slot = 0;
    size_t parameter = 0;
    std::optional<expr::IntegerProgram> program;
    std::string_view reason;
  };
  class Walk;

  size_t add_name(std::string_view name);

  std::vector<std::string> names_;
  NameIndex slots_;
  std::vector<size_t> fact_slots_;
  std::vector<Parameter> parameters_;
  std::vector<Declaration> declarations_;
  std::vector<std::string_view> compiled_;
};

}  // namespace warptune::kernels
