// Shared by every kernel. `Series`, the enums and the constants are generated from their Python definitions.
//
// A block serves one tile or one series. No kernel uses atomics, and every reduction has a
// fixed order, so a series' result never depends on what shares its batch.

#define KERNEL_OF(threads, name, ...) \
  extern "C" __global__ void __launch_bounds__(threads) name(const Series* series, i64 series_count, __VA_ARGS__)
#define KERNEL(name, ...) KERNEL_OF(TILE, name, __VA_ARGS__)
// Limits the registers so that this many blocks fit on a multiprocessor, whatever a rare branch would like.
#define RESIDENT_KERNEL(blocks, name, ...) \
  extern "C" __global__ void __launch_bounds__(TILE, blocks) name(const Series* series, i64 series_count, __VA_ARGS__)
// Data-centre GPUs hold 2,048 threads on a multiprocessor, and every GPU holds 1,024.
#define MOST_RESIDENT (__CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000 ? 8 : 4)

typedef unsigned long long u64;

constexpr int WARP = 32;
constexpr unsigned WHOLE_WARP = 0xffffffffu;
constexpr i64 HIGHEST = 0x7fffffffffffffffLL;
constexpr i64 LOWEST = -HIGHEST - 1;
#define NULL_VALUE __longlong_as_double(0x7ff8000000000000LL)
#define UNBOUNDED __longlong_as_double(0x7ff0000000000000LL)

__device__ inline double finite_or_nan(double x) { return isfinite(x) ? x : NULL_VALUE; }

__device__ inline i64 edge(const Series& s, const i64* edges, i64 cell) {
  // Unsigned, because the product alone may wrap around.
  return s.step ? (i64)(s.first_edge + (u64)cell * s.step) : edges[s.edge_at + cell];
}

__device__ inline i64 first_from(const i64* times, i64 length, i64 edge) {
  i64 low = 0, high = length;
  while (low < high) {
    i64 middle = (low + high) / 2;
    if (times[middle] < edge) low = middle + 1;
    else high = middle;
  }
  return low;
}

// A block's tile, and this thread's cell in it.
struct Position {
  i64 index;  // of the series
  i64 start;  // the tile's first cell, counted within the series
  i64 cell;   // within the series
  i64 at;     // within the batch
  bool inside;
};

__device__ inline Position locate(const Series* series, i64 series_count) {
  i64 low = 0, high = series_count;
  while (high - low > 1) {
    i64 middle = (low + high) / 2;
    if (series[middle].tile_at <= blockIdx.x) low = middle;
    else high = middle;
  }
  i64 start = (blockIdx.x - series[low].tile_at) * TILE;
  i64 cell = start + threadIdx.x;
  return {low, start, cell, series[low].cell_at + cell, cell < series[low].cells};
}

struct Sum { template <class T> __device__ T operator()(T a, T b) const { return a + b; } };
struct Min { template <class T> __device__ T operator()(T a, T b) const { return b < a ? b : a; } };
struct Max { template <class T> __device__ T operator()(T a, T b) const { return b > a ? b : a; } };

// The threads that share a loop. Code written for a team runs on one thread or on a whole block.
struct OneThread {
  static constexpr int size = 1;
  static __device__ int rank() { return 0; }
  template <class T, class Op> static __device__ T reduce(T value, Op) { return value; }
};

template <int count> struct Threads {
  static constexpr int size = count;
  static __device__ int rank() { return threadIdx.x; }

  // Every thread of the block must call this, and every thread gets the result.
  template <class T, class Op> static __device__ T reduce(T value, Op op) {
    __shared__ T by_warp[count / WARP];
    for (int distance = WARP / 2; distance; distance /= 2)
      value = op(value, __shfl_down_sync(WHOLE_WARP, value, distance));
    __syncthreads();  // the previous reduction has been read
    if (threadIdx.x % WARP == 0) by_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    value = by_warp[0];
    for (int warp = 1; warp < count / WARP; ++warp) value = op(value, by_warp[warp]);
    return value;
  }
};

using Block = Threads<TILE>;

// Between a float's bits and an integer of the same order, in either direction.
__device__ inline i64 reorder(i64 bits) { return bits ^ ((bits >> 63) & HIGHEST); }

struct Split { i64 at_most, below, above; };

template <class Team> __device__ Split split(const double* values, i64 length, i64 pivot) {
  Split part = {0, LOWEST, HIGHEST};
#pragma unroll 4
  for (i64 i = Team::rank(); i < length; i += Team::size) {
    i64 key = reorder(__double_as_longlong(values[i]));
    if (!isfinite(values[i])) continue;
    if (key <= pivot) {
      ++part.at_most;
      part.below = max(part.below, key);
    } else {
      part.above = min(part.above, key);
    }
  }
  return {Team::reduce(part.at_most, Sum()), Team::reduce(part.below, Max()), Team::reduce(part.above, Min())};
}

// By bisection on the values, as cpu/quantile.py explains.
template <class Team> __device__ double quantile(const double* values, i64 length, double level) {
  Split all = split<Team>(values, length, HIGHEST);
  if (all.at_most == 0) return NULL_VALUE;
  i64 low = split<Team>(values, length, LOWEST).above;
  i64 high = all.below;
  double position = (all.at_most - 1) * level;
  i64 rank = (i64)position;
  while (low < high) {
    Split half = split<Team>(values, length, (low & high) + ((low ^ high) >> 1));
    if (half.at_most > rank) high = half.below;
    else low = half.above;
  }
  Split found = split<Team>(values, length, low);
  double value = __longlong_as_double(reorder(low));
  double fraction = position - rank;
  if (found.at_most > rank + 1 || fraction == 0) return value;
  return value * (1 - fraction) + __longlong_as_double(reorder(found.above)) * fraction;
}
