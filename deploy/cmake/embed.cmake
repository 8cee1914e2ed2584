# Writes text files as C++ string literals. See warptune_embed in targets.cmake.
set(entries "")
list(LENGTH FILES count)
foreach(file IN LISTS FILES)
  file(READ ${file} text)
  file(RELATIVE_PATH path ${ROOT} ${file})
  string(APPEND entries "{\"${path}\", R\"embedded(${text})embedded\"sv},\n")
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
