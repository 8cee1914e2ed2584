// Converts and generates tensor elements of every type on the host.
#pragma once

#include <cstdint>
#include <string>

#include "warptune/v1/kernel.pb.h"

namespace warptune::spec {

/// Rounds a float to nearest. An integer loses its fraction, and saturates.
void store_element(v1::DataType type, double value, char* to);
double load_element(v1::DataType type, const char* from);

/// The first elements of a buffer whose data is not an artifact. A longer buffer repeats them, with a prime period.
std::string generate_elements(v1::DataType type, const v1::Kernel::Data& data, int64_t count, uint64_t seed);

}  // namespace warptune::spec
