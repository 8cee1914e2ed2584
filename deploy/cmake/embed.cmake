# Writes text files as C++ string literals. Recordings are large, so each becomes NAME.gz.
# See warptune_embed in targets.cmake.
set(entries "")
list(LENGTH FILES count)
foreach(file IN LISTS FILES)
  file(RELATIVE_PATH path ${ROOT} ${file})
  if(path MATCHES "\\.recording$")
    execute_process(COMMAND gzip -9 --no-name INPUT_FILE ${file} OUTPUT_FILE ${OUTPUT}.gz COMMAND_ERROR_IS_FATAL ANY)
    file(READ ${OUTPUT}.gz digits HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${digits}")
    string(APPEND entries "{\"${path}.gz\", \"${bytes}\"sv},\n")
  else()
    file(READ ${file} text)
    string(APPEND entries "{\"${path}\", R\"embedded(${text})embedded\"sv},\n")
  endif()
endforeach()
file(WRITE ${OUTPUT} "#include <array>
#include \"core/base/embedded.h\"
namespace warptune {
std::span<const EmbeddedFile> ${FUNCTION}() {
using namespace std::string_view_literals;
static constexpr std::array<EmbeddedFile, ${count}> kFiles{{
${entries}}};
return kFiles;
}
}
")
