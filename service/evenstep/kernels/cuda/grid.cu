// Readings to cells, a thread per cell. One kernel bins, aggregates and marks; a second fills, because a gap's
// ends may lie in any other tile.

// What `aggregate` records of each tile. A cell is -1 if there is none.
struct Seen { i64 first, last, empty_count; };

// A cell with more readings than this is summarised by the whole block.
constexpr i64 CROWDED = 4096;

__device__ inline i64 edge(const Series& s, const i64* edges, i64 cell) {
  // Unsigned, because the product alone may wrap around.
  return s.step ? (i64)(s.first_edge + (unsigned long long)cell * s.step) : edges[s.edge_at + cell];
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

// A counter's rise since its previous reading. A drop of over a tenth is a reset.
__device__ inline double change(const double* values, i64 earliest, i64 at) {
  for (i64 before = at - 1; before >= earliest; --before) {
    double previous = values[before];
    if (isfinite(previous)) return (previous - values[at]) * 10 > fabs(previous) ? values[at] : values[at] - previous;
  }
  return 0;
}

struct Summary { i64 count; double value; };

template <class Team> __device__ Summary summarise(const double* values, i64 earliest, i64 start, i64 stop, i64 agg) {
  i64 count = 0;
  i64 first = HIGHEST;
  i64 last = -1;
  double total = 0;
  double lost = 0;
  double low = UNBOUNDED;
  double high = -UNBOUNDED;
  for (i64 at = start + Team::rank(); at < stop; at += Team::size) {
    double value = values[at];
    if (!isfinite(value)) continue;
    ++count;
    first = min(first, at);
    last = at;
    low = fmin(low, value);
    high = fmax(high, value);
    double term = agg == AGG_INCREASE ? change(values, earliest, at) : value;
    double summed = total + term;  // Neumaier's summation
    lost += fabs(total) >= fabs(term) ? (total - summed) + term : (term - summed) + total;
    total = summed;
  }
  count = Team::reduce(count, Sum());
  if (agg == AGG_COUNT) return {count, (double)count};
  if (count == 0) return {count, NULL_VALUE};
  if (agg == AGG_FIRST) return {count, values[Team::reduce(first, Min())]};
  if (agg == AGG_LAST) return {count, values[Team::reduce(last, Max())]};
  if (agg == AGG_MEDIAN) return {count, quantile<Team>(values + start, stop - start, 0.5)};
  low = Team::reduce(low, Min());
  high = Team::reduce(high, Max());
  if (agg == AGG_MIN || agg == AGG_MAX) return {count, agg == AGG_MIN ? low : high};
  total = finite_or_nan(Team::reduce(total + lost, Sum()));
  if (agg == AGG_MEAN) return {count, low == high ? low : total / count};  // equal readings keep their exact value
  return {count, total};
}

KERNEL(aggregate, const i64* edges, const i64* times, const double* values, i64 agg, double* out, bool* out_imputed,
       Seen* seen) {
  __shared__ i64 bounds[TILE + 1];
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  times += s.reading_at;
  values += s.reading_at;
  for (int i = threadIdx.x; i <= TILE; i += TILE)
    bounds[i] = first_from(times, s.readings, edge(s, edges, min(p.start + i, s.cells)));
  i64 earliest = agg == AGG_INCREASE ? first_from(times, s.readings, edge(s, edges, 0)) : 0;
  __syncthreads();

  i64 start = bounds[threadIdx.x];
  i64 stop = bounds[threadIdx.x + 1];
  bool crowded = stop - start > CROWDED;
  Summary mine = summarise<OneThread>(values, earliest, start, crowded ? start : stop, agg);
  if (__syncthreads_or(crowded)) {
    for (int i = 0; i < TILE; ++i) {
      if (bounds[i + 1] - bounds[i] <= CROWDED) continue;
      Summary shared = summarise<Block>(values, earliest, bounds[i], bounds[i + 1], agg);
      if (i == threadIdx.x) mine = shared;
    }
  }
  if (p.inside) {
    out[p.at] = mine.value;
    out_imputed[p.at] = mine.count == 0;
  }

  int first = Block::reduce(mine.count ? (int)threadIdx.x : TILE, Min());
  int last = Block::reduce(mine.count ? (int)threadIdx.x : -1, Max());
  int empty_count = __syncthreads_count(p.inside && mine.count == 0);
  if (threadIdx.x == 0) seen[blockIdx.x] = {last < 0 ? -1 : p.start + first, last < 0 ? -1 : p.start + last, empty_count};
}

// The nearest observed cell in the series' earlier (direction -1) or later (+1) tiles, or else just off the grid.
__device__ inline i64 seen_beyond(const Series& s, const Seen* seen, int direction) {
  i64 none = direction < 0 ? -1 : s.cells;
  i64 others = direction < 0 ? blockIdx.x - s.tile_at : s.tile_at + s.tiles - 1 - blockIdx.x;
  for (i64 searched = 0; searched < others; searched += TILE) {
    i64 distance = searched + threadIdx.x + 1;
    i64 cell = none;
    if (distance <= others) {
      const Seen& other = seen[blockIdx.x + direction * distance];
      if (other.last >= 0) cell = direction < 0 ? other.last : other.first;
    }
    if (__syncthreads_or(cell != none)) return direction < 0 ? Block::reduce(cell, Max()) : Block::reduce(cell, Min());
  }
  return none;
}

KERNEL(fill_gaps, const Seen* seen, const bool* imputed, i64 fill, bool edges, double* out, i64* out_empty_counts) {
  __shared__ unsigned observed[TILE / WARP];  // a bit per cell
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  if (p.start == 0) {
    i64 empty_count = 0;
    for (i64 tile = threadIdx.x; tile < s.tiles; tile += TILE) empty_count += seen[s.tile_at + tile].empty_count;
    empty_count = Block::reduce(empty_count, Sum());
    if (threadIdx.x == 0) out_empty_counts[p.index] = empty_count;
  }
  const Seen own = seen[blockIdx.x];
  if (own.empty_count == 0 || (fill == FILL_NONE && !edges)) return;

  int warp = threadIdx.x / WARP;
  int lane = threadIdx.x % WARP;
  bool empty = p.inside && imputed[p.at];
  unsigned bits = __ballot_sync(WHOLE_WARP, p.inside && !empty);
  if (lane == 0) observed[warp] = bits;
  i64 before = own.first == p.start ? -1 : seen_beyond(s, seen, -1);
  i64 after = own.last == p.start + TILE - 1 ? s.cells : seen_beyond(s, seen, +1);
  __syncthreads();
  if (!empty) return;

  for (int w = 0; w <= warp; ++w)
    if (unsigned earlier = w < warp ? observed[w] : bits & ((1u << lane) - 1))
      before = p.start + w * WARP + WARP - 1 - __clz(earlier);
  for (int w = TILE / WARP - 1; w >= warp; --w)
    if (unsigned later = w > warp ? observed[w] : bits & (WHOLE_WARP << lane))
      after = p.start + w * WARP + __ffs(later) - 1;
  if (after - before - 1 > s.max_gap) return;

  const double* cells = out + s.cell_at;
  bool has_before = before >= 0;
  bool has_after = after < s.cells;
  if (fill == FILL_ZERO)
    out[p.at] = 0;
  else if (has_before && has_after && fill == FILL_LINEAR)
    out[p.at] = finite_or_nan(cells[before] + (cells[after] - cells[before]) / (after - before) * (p.cell - before));
  else if (has_before && (fill == FILL_FFILL || (edges && !has_after)))
    out[p.at] = cells[before];
  else if (edges && has_after && !has_before)
    out[p.at] = cells[after];
}
