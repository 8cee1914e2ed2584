add_subdirectory(launch)
