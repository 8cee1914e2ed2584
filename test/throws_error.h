#pragma once

#include <gmock/gmock.h>

#include <string>

#include "warptune/error.h"

namespace warptune::test {

/// Matches a function that throws an Error with this code, and with `words` in its message.
inline auto throws_error(Code code, const std::string& words = "") {
  return testing::Throws<Error>(testing::AllOf(testing::Property(&Error::code, code),
                                               testing::Property(&Error::what, testing::HasSubstr(words))));
}

}  // namespace warptune::test
