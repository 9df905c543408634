// Readings to cells, a thread per cell: combine those of each cell, and mark the cells that have none.

// What `aggregate` records of each tile. A cell is -1 if there is none.
struct Seen { i64 first, last, empty_count; };

// And of each series: the last reading before the grid, or NaN; the number of empty cells between that and the grid;
// and whether there is a reading after the grid.
struct Outside { double earlier, skipped, has_later; };

constexpr u64 MOST_SKIPPED = 1ULL << 60;

// A cell with more readings than this is summarised by the whole block.
constexpr i64 CROWDED = 4096;

// What a cell gives to a gap: to the one before it a counter's first rise, else to the next its last reading.
__device__ inline double carried_by(const double* values, i64 start, i64 stop, i64 agg) {
  if (agg == AGG_INCREASE) return rise(values, usable_from<OneThread>(values, start, stop));
  double reading = values[usable_before<OneThread>(values, stop)];
  return agg == AGG_CIRCULAR_MEAN ? wrap_angle(reading) : reading;
}

// Every thread of the block must call this.
__device__ inline Outside look_outside(const Series& s, const i64* edges, const i64* times, const double* values,
                                       i64 agg) {
  i64 opens = edge(s, edges, 0);
  i64 before = usable_before<Block>(values, first_from(times, s.readings, opens));
  i64 later = usable_from<Block>(values, first_from(times, s.readings, edge(s, edges, s.cells)), s.readings);
  Outside outside = {NULL_VALUE, 0, (double)(later < s.readings)};
  if (before >= 0 && s.cells > 0) {
    // Calendar cells before the grid are not listed, so take them to be as long as the longer of its first two.
    i64 width = edge(s, edges, 1) - opens;
    if (s.cells > 1) width = max(width, edge(s, edges, 2) - edge(s, edges, 1));
    outside.earlier = agg == AGG_CIRCULAR_MEAN ? wrap_angle(values[before]) : values[before];
    outside.skipped = min(elapsed(times[before], opens - 1) / (u64)width, MOST_SKIPPED);
  }
  return outside;
}

template <class Team>
__device__ Summary summarise_cell(const Series& s, const i64* edges, const i64* times, const double* values, i64 cell,
                                  i64 start, i64 stop, i64 agg) {
  if (agg == AGG_CIRCULAR_MEAN) return circular_mean<Team>(values, start, stop);
  if (agg != AGG_TIME_MEAN) return summarise<Team>(values, start, stop, agg);
  if (start == stop) return {0, NULL_VALUE};  // so too past the grid's end, where no edge is listed
  return time_mean<Team>(times, values, start, stop, edge(s, edges, cell), edge(s, edges, cell + 1));
}

RESIDENT_KERNEL(4, aggregate, const i64* edges, const i64* times, const double* values, i64 agg, double* out,
                bool* out_imputed, Seen* seen, bool from_readings, double* out_carried, Outside* out_outside) {
  __shared__ i64 bounds[TILE + 1];
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  times += s.reading_at;
  values += s.reading_at;
  for (int i = threadIdx.x; i <= TILE; i += TILE)
    bounds[i] = first_from(times, s.readings, edge(s, edges, min(p.start + i, s.cells)));
  if (from_readings && p.start == 0) {
    Outside outside = look_outside(s, edges, times, values, agg);
    if (threadIdx.x == 0) out_outside[p.index] = outside;
  }
  __syncthreads();

  i64 start = bounds[threadIdx.x];
  i64 stop = bounds[threadIdx.x + 1];
  bool crowded = stop - start > CROWDED;
  Summary mine = summarise_cell<OneThread>(s, edges, times, values, p.cell, start, crowded ? start : stop, agg);
  if (__syncthreads_or(crowded)) {
    for (int i = 0; i < TILE; ++i) {
      if (bounds[i + 1] - bounds[i] <= CROWDED) continue;
      Summary shared = summarise_cell<Block>(s, edges, times, values, p.start + i, bounds[i], bounds[i + 1], agg);
      if (i == threadIdx.x) mine = shared;
    }
  }
  if (p.inside) {
    out[p.at] = mine.value;
    out_imputed[p.at] = mine.count == 0;
    if (from_readings && mine.count) out_carried[p.at] = carried_by(values, start, stop, agg);
  }

  int first = Block::reduce(mine.count ? (int)threadIdx.x : TILE, Min());
  int last = Block::reduce(mine.count ? (int)threadIdx.x : -1, Max());
  int empty_count = __syncthreads_count(p.inside && mine.count == 0);
  if (threadIdx.x == 0)
    seen[blockIdx.x] = {last < 0 ? -1 : p.start + first, last < 0 ? -1 : p.start + last, empty_count};
}
