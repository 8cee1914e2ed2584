# The few kinds of target that warptune is made of.

add_library(warptune_options INTERFACE)
target_include_directories(warptune_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(warptune_options INTERFACE -Wall -Wextra -Wno-missing-field-initializers
  $<$<BOOL:${WARPTUNE_WERROR}>:-Werror>)
target_link_libraries(warptune_options INTERFACE fmt::fmt Threads::Threads)
if(CMAKE_UNITY_BUILD AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC takes the files that a unity build includes for headers, where file-local types would be a mistake.
  target_compile_options(warptune_options INTERFACE -Wno-subobject-linkage)
endif()

# warptune_sources(RESULT PATTERNS...): the files that match. A new file needs no change to the build.
function(warptune_sources result)
  file(GLOB files CONFIGURE_DEPENDS ${ARGN})
  set(${result} ${files} PARENT_SCOPE)
endfunction()

# warptune_library(NAME SOURCES PATTERNS... USES TARGETS...): the static library warptune_NAME.
function(warptune_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;USES")
  warptune_sources(sources ${ARG_SOURCES})
  add_library(warptune_${name} STATIC ${sources})
  target_link_libraries(warptune_${name} PUBLIC warptune_options ${ARG_USES})
endfunction()

# warptune_messages(NAME FILE): the static library warptune_NAME, of the messages in a private .proto file.
function(warptune_messages name file)
  cmake_path(ABSOLUTE_PATH file)
  cmake_path(GET file PARENT_PATH folder)
  cmake_path(GET file STEM stem)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(OUTPUT ${output}/${stem}.pb.cc ${output}/${stem}.pb.h DEPENDS ${file} VERBATIM
    COMMAND ${CMAKE_COMMAND} -E make_directory ${output}
    COMMAND protobuf::protoc -I ${folder} -I ${PROJECT_SOURCE_DIR}/proto --cpp_out=${output} ${file})
  add_library(warptune_${name} STATIC ${output}/${stem}.pb.cc)
  target_include_directories(warptune_${name} SYSTEM PUBLIC ${output})
  target_link_libraries(warptune_${name} PUBLIC warptune_proto)
  set_target_properties(warptune_${name} PROPERTIES UNITY_BUILD OFF)
  warptune_glue(warptune_${name})
endfunction()

# warptune_embed(TARGET FUNCTION PATTERNS...): compiles the matching files, at any depth, into TARGET. It defines
# `std::span<const EmbeddedFile> warptune::FUNCTION()`, which names each file by its path from the project's root.
function(warptune_embed target function)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS ${ARGN})
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${function}.cc)
  set(script ${PROJECT_SOURCE_DIR}/deploy/cmake/embed.cmake)
  add_custom_command(OUTPUT ${output} DEPENDS ${files} ${script} VERBATIM
    COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DFUNCTION=${function} "-DFILES=${files}" -DOUTPUT=${output}
            -P ${script})
  target_sources(${target} PRIVATE ${output})
  set_source_files_properties(${output} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

# warptune_glue(TARGETS...): code that is slow to optimise and takes no time to run. The presets' quick build, which
# is a unity build with no build type, leaves it unoptimised.
function(warptune_glue)
  if(CMAKE_BUILD_TYPE OR NOT CMAKE_UNITY_BUILD)
    return()
  endif()
  foreach(target ${ARGN})
    target_compile_options(${target} PRIVATE -O0)
  endforeach()
endfunction()

# warptune_programs_under(FOLDER RESULT): the programs and shared libraries defined so far in FOLDER and below it.
function(warptune_programs_under folder result)
  set(found "")
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target ${targets})
    get_target_property(type ${target} TYPE)
    if(type MATCHES "^(EXECUTABLE|SHARED_LIBRARY)$")
      list(APPEND found ${target})
    endif()
  endforeach()
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    warptune_programs_under(${child} below)
    list(APPEND found ${below})
  endforeach()
  set(${result} ${found} PARENT_SCOPE)
endfunction()
