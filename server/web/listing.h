// Choosing and ordering results as a URL asks.
#pragma once

#include <vector>

#include "server/web/views.h"

namespace warptune::server::web {

using Listing = std::vector<const Entry*>;

/// By `q`, `op`, `dtype`, `size`, `device` and `only`. It points into `entries`. Throws kInvalidArgument.
Listing filtered(const Entries& entries, const Query& query);

/// The rows from `first` to before `last` of a sort by `key`. "-KEY" descends. Throws kInvalidArgument.
Json sorted_rows(Listing listing, std::string_view key, size_t first, size_t last);

/// A device that is named means itself, even where the server's --replay would stand in for it.
v1::Device device_named(Service& service, const std::string& name);

/// The query's device, or else the first of `devices`, or empty. Throws kNotFound if it is not among them.
std::string chosen_device(const std::vector<std::string>& devices, const Query& query);

/// The devices that have a result, the one with the most first. Shipped results only break ties.
std::vector<std::string> devices_with_results(const Entries& entries);

}  // namespace warptune::server::web
