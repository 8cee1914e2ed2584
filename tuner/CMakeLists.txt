add_subdirectory(measure)
add_subdirectory(search)
add_subdirectory(worker)
add_subdirectory(replay)
