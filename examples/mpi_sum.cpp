// An exact sum over MPI ranks. Only saved states cross the network.
#include <mpi.h>

#include <cstdio>
#include <tenfold/tenfold.hpp>

int main(int argc, char** argv) try {
  using namespace tenfold;
  MPI_Init(&argc, &argv);
  int rank = 0;
  int ranks = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  const std::array whole{1e100, 1.0, -1e100, 0.5, 1e308, 1e308, -1e308, -1e308};
  std::vector<double> shard;
  for (std::size_t i = rank; i < whole.size(); i += ranks) shard.push_back(whole[i]);
  Accumulator local(Op::sum, Dims{0}, {.mode = Mode::exact});
  local.update({.data = shard.data(), .dtype = DType::float64, .shape = {std::ssize(shard)}});

  // States of one operation, type and rank all have the same size.
  const std::vector<std::byte> saved = local.save();
  const auto size = static_cast<int>(saved.size());
  std::vector<std::byte> all(saved.size() * ranks);
  MPI_Allgather(saved.data(), size, MPI_BYTE, all.data(), size, MPI_BYTE, MPI_COMM_WORLD);

  Accumulator total(Op::sum, Dims{0}, {.mode = Mode::exact});
  for (int i = 0; i < ranks; ++i)
    total.merge(Accumulator::load(std::span(all).subspan(i * saved.size(), size)));
  double sum = 0;
  total.result({.data = &sum, .dtype = DType::float64});
  if (rank == 0) std::printf("%g\n", sum);
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return MPI_Abort(MPI_COMM_WORLD, 1);
}
