// Compares warptune's own declaration of a library's function with the library's.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <type_traits>
#include <vector>

namespace warptune::test {

/// All that the calling convention sees of a type.
template <class T>
std::string passed_as() {
  if constexpr (std::is_pointer_v<T>) {
    return "pointer";
  } else if constexpr (std::is_void_v<T>) {
    return "nothing";
  } else {
    return std::to_string(sizeof(T)) + " bytes";
  }
}

template <class Result, class... Parameters>
std::vector<std::string> call_shape_of(std::type_identity<Result(Parameters...)>) {
  return {passed_as<Result>(), passed_as<Parameters>()...};
}

}  // namespace warptune::test

#define EXPECT_DECLARES(Ours, theirs)                                    \
  EXPECT_EQ(::warptune::test::call_shape_of(std::type_identity<Ours>()), \
            ::warptune::test::call_shape_of(std::type_identity<decltype(theirs)>()))
