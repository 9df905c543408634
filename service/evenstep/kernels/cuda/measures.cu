// The means of each cell's windows, and the summary of each block's measures. See cpu/measures.py.

KERNEL(average_windows, const double* held, const i64* all_latest, FoundRow* found) {
  constexpr int HALO = WINDOW - 1;
  __shared__ double medians[HALO + TILE], steps[HALO + TILE];
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  const double* x = held + s.cell_at;
  const i64* latest = all_latest + s.cell_at;
  for (int i = threadIdx.x; i < HALO + TILE; i += TILE) {
    i64 t = p.start - HALO + i;
    Terms terms = window_terms(x, latest, t < s.cells ? t : -1);
    medians[i] = terms.median;
    steps[i] = terms.step;
  }
  __syncthreads();
  if (!p.inside) return;

  int own = threadIdx.x + HALO;
  average_window([&](int lag) { return Terms{medians[own - lag], steps[own - lag]}; }, p.cell, found[p.at]);
  found[p.at][FOUND_READING] = latest[p.cell] == p.cell ? x[p.cell] : NULL_VALUE;
}

KERNEL(summarise_blocks, const i64* edges, const double* held, const i64* latest, const FoundRow* found,
       BlockSummary* out) {
  __shared__ double measures[TILE][MEASURE_COUNT];
  Position p = locate(series, series_count);
  BatchPast past = past_of(series[p.index], edges, held, latest, found);
  bool is_observed = p.inside && past.latest[p.cell] == p.cell;
#pragma unroll
  for (int which = 0; which < MEASURE_COUNT; ++which)
    measures[threadIdx.x][which] = is_observed ? past.measure(p.cell, which) : NULL_VALUE;
  __syncthreads();

  int block = threadIdx.x / MEASURE_COUNT;
  int which = threadIdx.x % MEASURE_COUNT;
  if (block >= TILE / BLOCK) return;
  Totals totals;
  for (int i = block * BLOCK; i < (block + 1) * BLOCK; ++i) totals.add(measures[i], which);
  out[(i64)blockIdx.x * (TILE / BLOCK) + block][which] = totals.summary(which);
}
