# Fails if a file under ROOT includes a header from a folder that its own may not use.
cmake_minimum_required(VERSION 3.25)

# check_layers(BELOW FOLDERS...): each folder may use itself, the ones before it, and what BELOW matches.
function(check_layers usable)
  foreach(folder ${ARGN})
    string(APPEND usable "|${folder}")
    file(GLOB_RECURSE files RELATIVE ${ROOT} ${ROOT}/${folder}/*.cc ${ROOT}/${folder}/*.h ${ROOT}/${folder}/*.cuh)
    foreach(file ${files})
      file(STRINGS ${ROOT}/${file} lines REGEX "^[ \t]*#[ \t]*include")
      cmake_path(GET file PARENT_PATH beside)
      foreach(line ${lines})
        string(REGEX REPLACE "^[^\"<]*[\"<]([^\">]*).*" "\\1" name "${line}")
        foreach(header ${beside}/${name} ${name} client/include/${name})
          cmake_path(NORMAL_PATH header)
          if(EXISTS ${ROOT}/${header} AND header MATCHES "/" AND NOT header MATCHES "^(${usable})/")
            message(SEND_ERROR " ${file} may not include ${header}")
          endif()
        endforeach()
      endforeach()
    endforeach()
  endforeach()
endfunction()

check_layers(proto proto core kernels tuner server)
check_layers("proto|core" client)
check_layers("proto|client/include" examples)
check_layers("proto|core" kernels/ptx kernels/jit kernels/family kernels/epilogue kernels/mainloop kernels/ops
  kernels/catalog)
check_layers("proto|core|kernels|tuner" server/base server/store server/devices server/results server/lookup server/jobs
  server/api server/web server/main)
