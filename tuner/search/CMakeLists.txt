warptune_library(search SOURCES contest.cc search.cc statistics.cc USES warptune_catalog)
