warptune_library(search SOURCES contest.cc custom_search.cc election.cc search.cc statistics.cc USES warptune_catalog warptune_strategy)
