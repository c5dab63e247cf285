add_subdirectory(emulator)

find_package(GTest REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS cpp/*.cpp)
add_executable(tenfold_tests ${sources})
target_compile_options(tenfold_tests PRIVATE -O0)
target_precompile_headers(tenfold_tests PRIVATE <gtest/gtest.h> ${standard_headers})
target_link_libraries(tenfold_tests PRIVATE tenfold_engine GTest::gtest_main)
set_target_properties(tenfold_tests PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

add_executable(launch_cost ../bench/launch_cost.cpp)
target_link_libraries(launch_cost PRIVATE tenfold_engine)
set_target_properties(launch_cost PROPERTIES BUILD_RPATH_USE_ORIGIN ON)

if(TENFOLD_SANITIZERS STREQUAL thread) # Its runtime has an operator new too.
  target_link_options(tenfold_tests PRIVATE LINKER:--allow-multiple-definition)
endif()
if(TENFOLD_SANITIZERS MATCHES fuzzer)
  add_executable(fuzz_parsers fuzz/parsers.cpp)
  target_link_libraries(fuzz_parsers PRIVATE tenfold_engine)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
endif()
