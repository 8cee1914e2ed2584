warptune_library(web
  SOURCES charts_view.cc csv.cc dashboard.cc guard.cc http_server.cc jobs_view.cc ledger.cc listing.cc overview_view.cc
          problem_view.cc query.cc results_view.cc routes.cc rows.cc
  USES warptune_server warptune_filter)
target_link_libraries(warptune_web PRIVATE PkgConfig::HTTPLIB OpenSSL::SSL nlohmann_json::nlohmann_json)

file(GLOB pages CONFIGURE_DEPENDS pages/*.html pages/*.css pages/*.js pages/*.svg)
warptune_embed(warptune_web dashboard_files ${pages} ${WARPTUNE_CHART_JS})
