# With this build folder first on LD_LIBRARY_PATH, tenfold finds an emulated GPU.
add_library(emulator SHARED libraries.cpp machine.cpp)
set_target_properties(emulator PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default)
target_compile_options(emulator PRIVATE -O1) # At -O2, GCC keeps registers live across fiber switches.
file(CREATE_LINK libcuda.so.1 "${CMAKE_CURRENT_BINARY_DIR}/libnvrtc.so.13" SYMBOLIC)

# Each kernel compiles in about a second, given a precompiled header.
set(flags -std=c++20 -O0 -fPIC -ffp-contract=off -w
    "-I${PROJECT_SOURCE_DIR}/src" "-I${PROJECT_SOURCE_DIR}/include" "-I${CMAKE_CURRENT_SOURCE_DIR}")
if(NOT TENFOLD_SANITIZERS) # Two sanitizers' runtimes cannot share a process.
  list(APPEND flags -fsanitize=address --param=asan-stack=0
       --param=asan-instrumentation-with-call-threshold=0) # Calls compile faster than inline checks.
endif()
set(header "${CMAKE_CURRENT_BINARY_DIR}/prelude.hpp")
file(CONFIGURE OUTPUT "${header}" CONTENT "#include \"intrinsics.hpp\"\n")
list(TRANSFORM embedded PREPEND "${PROJECT_SOURCE_DIR}/")
add_custom_command(
  OUTPUT "${header}.gch"
  COMMAND g++ ${flags} -x c++-header "${header}" -o "${header}.gch"
  DEPENDS ${embedded} intrinsics.hpp machine.hpp)
target_sources(emulator PRIVATE "${header}.gch")
list(JOIN flags " " flags)
target_compile_definitions(emulator PRIVATE
  "EMULATOR_COMPILE=\"g++ ${flags} -include ${header} -Wl,--no-as-needed ${CMAKE_CURRENT_BINARY_DIR}/libcuda.so.1\"")
