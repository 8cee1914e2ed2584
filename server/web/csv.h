#pragma once

#include <string>

#include "server/web/views.h"

namespace warptune::server::web {

/// RFC 4180, from flat objects that have the keys of `blank`. A text that a spreadsheet would take for a formula gets
/// an apostrophe before it.
std::string as_csv(const Json& blank, const Json& rows);

}  // namespace warptune::server::web
