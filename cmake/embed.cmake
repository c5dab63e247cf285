# Run as a script: writes OUTPUT, a C++ file that holds the text of each file in HEADERS.
set(entries "")
foreach(path IN LISTS HEADERS)
  file(READ "${ROOT}/${path}" text)
  string(REGEX REPLACE "^(src|include)/" "" name "${path}")
  string(APPEND entries "{\"${name}\", R\"tenfold(${text})tenfold\"},\n")
endforeach()
string(SHA256 digest "${entries}")
file(WRITE "${OUTPUT}" "#include \"cuda/runtime/nvrtc.hpp\"
namespace tenfold::cuda {
constexpr Header kHeaders[] = {\n${entries}};
std::span<const Header> embedded_headers() { return kHeaders; }
std::string_view embedded_digest() { return \"${digest}\"; }
}\n")
