// The CUDA back end's tuned numbers, which change speed alone. Measured on an H100 80GB HBM3, or
// for fused rows, groups and order partly on an H200, and scaled to other cards by their SM count
// and shared memory.
#pragma once

#include <cstddef>

namespace tenfold::cuda {

/// What scheduling needs to know of a card.
struct Card {
  int architecture;  ///< 90 for sm_90.
  int sm_count;
  int shared_per_sm;
  int driver = 0;  ///< The CUDA version of its driver, such as 12080; 0 where it is not at hand.
};

/// The places in `Overrides::knobs` of what a tuning run can vary without a rebuild.
enum class Knob {
  block_bytes,
  min_blocks,
  column_bytes,
  tile_bytes,
  row_batch,
  blocks_per_sm,
  round_bytes,
  piece_bytes,
  lead_bytes,
  fused_bytes,
  apply_bytes,
  unit_bytes,
  unit_rows,
  own_bytes
};

namespace tuning {
// The L2 cache.
/// Inputs this large cannot stay in it, so they are marked to leave first. Partial results and
/// local memory then stay, which is worth up to 5 points.
inline constexpr int kStreamBytes = 32 << 20;
/// What the first blocks of each SM prefetch while the kernel before them ends. It is worth up to 3
/// points; 25 MB of prefetches in all would crowd the cache.
inline constexpr int kLeadBytes = 128 << 10;
/// Along lines this long, a miss fetches 256 bytes, since neighbouring warps will want the rest.
inline constexpr int kWideFetchLineBytes = 512;

/// From this size on, a kernel may be compiled for the exact length of a run of one leaf.
inline constexpr int kSizeableBytes = 4 << 20;

// Kernels that load straight to registers.
/// With two or three blocks resident, this keeps 64 KB or more in flight on each SM.
inline constexpr int kBytesInFlight = 128;
/// Leaves that a thread loads at once. More would only lengthen the code.
inline constexpr int kMaxBatch = 4;
/// A row's batch may go a quarter over, so that operands of mixed sizes do not fall a half short.
inline constexpr int kMostBytesInFlight = kBytesInFlight * 5 / 4;
/// Registers for one leaf of a thread's columns. Beyond these bytes, it takes fewer columns.
inline constexpr int kMostLeafBytes = 512;
/// The registers that loads and states may take, beyond which columns and long rows spill.
inline constexpr int kColumnRegisters = 100;
inline constexpr int kRowRegisters = 64;
/// The latter where the map is simple; and the same with a third block on an SM.
inline constexpr int kSimpleRowRegisters = 80;
inline constexpr int kLightRowRegisters = 44;
/// Up to this many for a leaf, a third block gains more than a longer batch: 6 points on an H200.
inline constexpr int kLightLeafRegisters = 26;
/// Those for a batch of columns that is longer than usual. With 100, some lose 40 points.
inline constexpr int kLongBatchRegisters = 80;
/// Those for columns of large states that load their next batch ahead, which is worth up to 11
/// points.
inline constexpr int kAheadRegisters = 88;
/// A second batch of more rows than this loses 3 points.
inline constexpr int kMostRowsAhead = 16;
/// The batch up to which a block loads a whole row at once. With more, a loop is as fast.
inline constexpr int kMostBatchAtOnce = 2;
/// Enough work to pay for a block's final merge, and little enough to even out the last wave.
inline constexpr int kRowBlockBytes = 128 << 10;
/// Large states take longer to merge, and a second operand leaves fewer sweeps: 2 to 7 points.
inline constexpr int kLaboriousRowBlockBytes = 256 << 10;
/// So do those of many results: a sumcheck round takes 12% less time than with the usual blocks.
inline constexpr int kManyResultsRowBlockBytes = 512 << 10;
/// Bytes in a row from which large states tell.
inline constexpr int kLongRow = 1024;
inline constexpr int kColumnBlockElements = 64 << 10;
/// Without a tree to climb a long slice costs nothing, and this measures 2 points better.
inline constexpr int kUnorderedColumnBlockBytes = 512 << 10;
/// With this many blocks for each SM the last wave hardly counts, so no output is split.
inline constexpr int kEnoughBlocksPerSm = 64;
/// Up to this many waves of blocks, splits are chosen to fill the last.
inline constexpr int kFewWaves = 12;
/// The general family's grid.
inline constexpr int kGeneralBlocksPerSm = 8;
/// Below this, a lane takes one leaf: 0.5 us less for a few short rows, 0.4 us more for 4 MB. It is
/// not scaled by the SM count, because a precompiled kernel must suit any card of its architecture.
inline constexpr long kSmallLeaves = 33 << 10;
/// With this many rows for each SM, a warp takes a long stretch of one before a block shares it.
inline constexpr int kRowsPerSm = 128;
/// A grid may take larger blocks to keep its threads busy, if that leaves it so many waves.
inline constexpr int kEnoughRowWaves = 4;
inline constexpr int kEnoughColumnWaves = 3;
/// Contiguous bytes of each row in a sliced tile of columns.
inline constexpr int kColumnBytes = 512;
/// Four times as many of rows that are so few and so far apart, which is worth up to 14 points.
inline constexpr int kFewColumnRows = 4096;
inline constexpr int kDistantRowBytes = 128 << 10;
/// Fewer where loads are narrow: more slices shorten each thread's stack, worth 4 points for var.
inline constexpr int kMostColumnThreads = 64;

// Middling inputs, whose rows and columns take the grid of least cost. The costs are microseconds,
// fitted to every grid of 138 drawn cases of 24 MiB, timed alone.
inline constexpr int kLeastMiddlingBytes = 8 << 20;
inline constexpr int kMostMiddlingBytes = 64 << 20;
/// The most states that a thread of their columns holds, if that leaves it a word to load. Its
/// merges at the end would outweigh wider loads: twice as many take 5% longer on an H200.
inline constexpr int kBriefStateBytes = 32;
/// The registers up to which their columns of one position take a third block: 9% on an H200.
inline constexpr int kLightColumnRegisters = 56;
inline constexpr double kWaveCost = 1;
/// A batch of loads that a thread waits for.
inline constexpr double kStepCost = 0.4;
/// A byte of the busiest SM's share.
inline constexpr double kSmByteCost = 8.5e-6;
/// A level of merging, and a byte that a thread then loads.
inline constexpr double kLevelCost = 1.2;
inline constexpr double kPartialByteCost = 0.005;
/// Pieces of lines, over their bytes.
inline constexpr double kPieceCost = 128;

// Kernels that stage tiles in shared memory.
/// What a thread takes of a run that the threads share.
inline constexpr int kSliceBytes = 128;
/// Rows that are longer leave a tile so few that their slices meet in the same banks.
inline constexpr int kLongestStagedRow = 4608;
/// A small input is cut into this many sliced tiles. It shapes their kernel, so it is no card's
/// own.
inline constexpr int kFewTiles = 128;
/// Tiles resident on each SM. Some compute while the others load, so there is no pipeline.
inline constexpr int kTilesPerSm = 8;
/// The same for short runs of a large input. Where a thread then takes two outputs in place of one,
/// it gains up to 25 points on an H200.
inline constexpr int kLargeTilesPerSm = 6;
/// The same for tiles staged in rounds. Rounds of half the size lose 6 points to their overhead.
inline constexpr int kRoundsPerSm = 6;
/// Four rounds. Two measure 1 point worse, and eight the same.
inline constexpr int kDeepTileBlockBytes = 128 << 10;
/// Contiguous bytes of each row in a round. Wider pieces would leave more partial results, but
/// with a second operand, twice as many gain up to 9 points.
inline constexpr int kPieceBytes = 256;
/// With so little down each position, a block's start would outweigh its rounds. A wide line then
/// goes to the column family, which gains up to 30 points.
inline constexpr int kShallowBytes = 512;
/// With up to this much, it takes the widest pieces: up to 16 points.
inline constexpr int kWidePieceBytes = 2048;
/// A tile of one leaf is worth a block if it holds this much of each position.
inline constexpr int kLeastPositionBytes = 48;
/// Rows with gaps between them are worth a bulk copy each from this length on: 4 points at 256.
inline constexpr int kBulkRowBytes = 192;
/// With so many rounds, a block's stack of states reaches local memory.
inline constexpr int kStackedRounds = 4;
/// Narrower lines with gaps between them would leave most of a block's threads idle.
inline constexpr int kMinTileWidth = 96;
/// The grid of exact sums, which an idle repair pass must get through quickly.
inline constexpr int kDigitBlocksPerSm = 4;
/// The fast pass's blocks repair their own outputs, unless the input is large or one could be left
/// with more elements than this.
inline constexpr int kMostOwnRepairElements = 1 << 20;

// Fused kernels, which hold their rows in shared memory.
/// A tile's inputs take this share of an SM's shared memory, rounded down to a power of two. Half
/// or twice as much loses up to 17 points.
inline constexpr int kHeldTilesPerSm = 6;
/// With fewer, no block would load while another computes. Larger tiles are read again from L2.
inline constexpr int kLeastHeldTilesPerSm = 2;
/// The most that a block takes of a row.
inline constexpr int kMostFusedBytes = 128 << 10;
/// With so many SMs, some of a Hopper card's eight groups of them can take a cluster of 16.
inline constexpr int kLargeClusterSms = 128;
/// The least, in elements, and what a small input's tiles take.
inline constexpr int kLeastFusedElements = 2048;
/// An input that is small is cut into this many tiles.
inline constexpr int kFewHeldTiles = 512;
/// Rows in a tile, each with room for the values that are fed.
inline constexpr int kMostHeldRows = 1024;
/// Leaves that a thread merges before its warp takes over, with ever more of its lanes idle.
inline constexpr int kHeldGroup = 8;
inline constexpr int kMostHeldGroup = 32;
/// The input for each byte of states in shared memory. At 2, layer norms lose up to 8 points.
inline constexpr int kLeafBytesPerHeldByte = 8;
/// What a thread of an apply phase loads at once, or in a fused kernel holds in all.
inline constexpr int kApplyBytes = 96;
/// Blocks on an SM where states are this small: 5 to 8 points over one less for a cluster's rows,
/// and 4 where two inputs give one result.
inline constexpr int kSlimHeldTilesPerSm = 5;
inline constexpr int kSlimState = 8;
/// The next tile is prefetched if it has at most these bytes, of narrow elements or shorter rows.
inline constexpr int kMostLedBytes = 32 << 10;
inline constexpr int kLedRow = 1024;
/// Lines of fewer vectors are never peeled, since most of their elements would be at an end.
inline constexpr int kPeeledVectors = 4;

// Groups.
/// What a warp takes of a long segment with no line, and a thread of one with a line.
inline constexpr int kUnitBytes = 16 << 10;
inline constexpr int kUnitRows = 64;
/// The former for a list of arrays, whose units cost more to find: 4 points for small arrays.
inline constexpr int kArrayUnitBytes = 32 << 10;
/// What a lane loads of the former at once.
inline constexpr int kPackBytes = 64;
/// A segment with a line counts as this many rows more, for its offsets and its results.
inline constexpr int kSegmentRows = 4;
/// Units are shorter where they would leave fewer threads than this.
inline constexpr long kFewSegmentThreads = 256 << 10;
/// They are longer where their states would take more bytes than this.
inline constexpr long kMostUnitStates = 64 << 20;
/// Registers for one leaf of a thread's columns.
inline constexpr int kMostSegmentLeafBytes = 256;

// Selection and scans.
/// Registers for the keys or states that a thread holds; and the same where the elements are few.
inline constexpr int kOwnBytes = 128;
inline constexpr int kSmallOwnBytes = 32;
inline constexpr long kFewOrderElements = 1 << 20;
/// A thread takes a whole line of a scan whose states need no more than this.
inline constexpr int kWholeLineBytes = kOwnBytes * 5 / 4;
/// Loads that a thread has in flight in a round over a long line.
inline constexpr int kMostRoundLeaves = 16;
/// Contiguous bytes of each row in a scan's tile of columns.
inline constexpr int kScanPieceBytes = 128;
/// For each SM, how far ahead the blocks of a long scan prefetch. Each waits for the slowest load
/// before its own, so this is worth 4 to 7 points on an H200.
inline constexpr int kScanLeadBytes = 80 << 10;
/// The entries of top-k that may wait in shared memory, for each result and in all.
inline constexpr int kWaitingPerResult = 8;
inline constexpr int kMostWaitingBytes = 32 << 10;
/// The longest leaf that one of those stands for. A warp's loads would otherwise be too scattered.
inline constexpr int kMostTopLeafBytes = 64;
/// Leaves that are worth a block, for each result and in all.
inline constexpr int kLeastLeavesPerResult = 4;
inline constexpr int kLeastTopLeaves = 512;
/// Counts of a digit's values in shared memory, for one rank and for all.
inline constexpr int kMostBins = 2048;
inline constexpr int kMostBinsInAll = 8192;
/// Elements that are worth a block's adding its counts to a line's.
inline constexpr int kLeastRadixChunk = 32 << 10;

// Outputs whose order differs from the input's.
/// A store that has a sector to itself costs about as much as so many bytes of input.
inline constexpr int kDenseOutputBytes = 96;
/// The same where its neighbours are too far apart to meet in the L2 cache.
inline constexpr int kSparseOutputBytes = 512;
inline constexpr int kFarBytes = 512 << 10;
/// Outputs with at most this much input for each byte are written a warp's worth at a time.
inline constexpr int kHeavyOutputRatio = 6;
/// What a thread then loads at most, where that takes a load for each element.
inline constexpr int kTransposedThreadBytes = 24;
/// The least that a tile then reads of each row, where the run is one leaf.
inline constexpr int kTransposedPieceBytes = 64;
/// The most that it keeps of its positions' offsets in the targets.
inline constexpr int kTransposedOffsetBytes = 4 << 10;

// Blocks that a kernel's registers must allow on an SM.
/// 128 registers each. At 80, most kernels spill.
inline constexpr int kBlocksPerSm = 2;
/// 80 each, for plain sums that load to registers, for rows with simple maps, and for tiles with
/// states over `kSmallState`.
inline constexpr int kLightBlocksPerSm = 3;
/// 64 each, for other tiles.
inline constexpr int kStagingBlocksPerSm = 4;
/// Half as large where states pass through a stack.
inline constexpr int kSmallState = 16;
/// A program with larger states, or more channels or operands, needs all 255 registers.
inline constexpr int kLightState = 32;
inline constexpr int kLightWidth = 2;
inline constexpr std::size_t kLightOperands = 2;
/// A lane of the row family that holds one leaf has room for this much.
inline constexpr int kRowState = 64;
/// Tiles and rows whose maps have more steps, casts aside, keep `kBlocksPerSm`.
inline constexpr int kLightMap = 3;
/// The compiler needs more registers from sm_100 on, so there only these states are light.
inline constexpr int kLightStateOnSm100 = 8;

// Merging the blocks that share outputs.
/// The registers that a thread fills with partial results; half as many if it has only 64.
inline constexpr int kPartialBytes = 256;
/// A lane's partial results are adjacent in the row family, so more would be slow to load.
inline constexpr int kPartials = 8;
/// For states of less than a vector. Wider ones would spill.
inline constexpr int kTilePartials = 32;

inline constexpr std::size_t kMaxWorkspace = 8 << 20;
inline constexpr int kMaxTickets = 16 << 10;
/// Shared memory that a block takes beside its own: the driver's, and the copy engine's barrier.
inline constexpr int kReservedShared = 1024 + 16;
/// What a block may have on every card without opting in.
inline constexpr int kMaxShared = 48 << 10;
}  // namespace tuning

}  // namespace tenfold::cuda
