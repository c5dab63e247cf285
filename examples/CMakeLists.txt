# Builds against an installed tenfold: cmake -S examples -B DIR -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.25)
project(tenfold_examples CXX)
find_package(tenfold REQUIRED)

foreach(name batch_norm sumcheck)
  add_executable(${name} ${name}.cpp)
  target_link_libraries(${name} tenfold::tenfold ${CMAKE_DL_LIBS})
endforeach()

find_package(MPI COMPONENTS CXX)
if(MPI_FOUND)
  add_executable(mpi_sum mpi_sum.cpp)
  target_link_libraries(mpi_sum tenfold::tenfold MPI::MPI_CXX)
endif()
