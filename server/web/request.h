// What a browser asks and gets, free of the HTTP library's types.
#pragma once

#include <string>

#include "server/web/query.h"

namespace warptune::server::web {

struct Request {
  bool is_post = false;
  std::string path;
  Query query;
  std::string body;

  std::string host;  ///< This and the rest are headers.
  std::string origin;
  std::string fetch_site;
  std::string content_type;
};

struct Reply {
  int status = 200;
  std::string type;
  std::string body;
  std::string file_name;  ///< Set for a download.
};

}  // namespace warptune::server::web
