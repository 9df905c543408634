// The means of each cell's windows, and the summary of each block's measures. See cpu/measures.py.

KERNEL(average_windows, const double* held, const i64* all_latest, FoundRow* found) {
  constexpr int HALO = WINDOW - 1;
  __shared__ double medians[HALO + TILE], steps[HALO + TILE];  // NaN where there is none
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  const double* x = held + s.cell_at;
  const i64* latest = all_latest + s.cell_at;
  auto reading_before = [&](i64 cell) { return cell > 0 ? latest[cell - 1] : -1; };
  for (int i = threadIdx.x; i < HALO + TILE; i += TILE) {
    i64 t = p.start - HALO + i;
    medians[i] = steps[i] = NULL_VALUE;
    if (t < 0 || t >= s.cells || latest[t] != t) continue;
    i64 a = reading_before(t);
    i64 b = reading_before(a);
    i64 c = reading_before(b);
    if (b >= 0 && t - b <= WINDOW) medians[i] = fmax(fmin(x[t], x[a]), fmin(fmax(x[t], x[a]), x[b]));
    if (c >= 0 && t - c <= WINDOW) steps[i] = fmin(fabs(x[t] - x[a]), fabs(x[b] - x[c]));
  }
  __syncthreads();
  if (!p.inside) return;

  double median_sum = 0;
  double step_sum = 0;
  int median_count = 0;
  int step_count = 0;
  for (int lag = 0; lag < WINDOW; ++lag) {
    int i = threadIdx.x + HALO - lag;
    if (!isnan(medians[i])) {
      median_sum += medians[i];
      ++median_count;
    }
    if (!isnan(steps[i])) {
      step_sum += steps[i];
      ++step_count;
    }
    if (lag == SHORT_WINDOW - 1)
      found[p.at][FOUND_SHORT_MEAN] = median_count >= lag ? median_sum / median_count : NULL_VALUE;
  }
  found[p.at][FOUND_READING] = latest[p.cell] == p.cell ? x[p.cell] : NULL_VALUE;
  found[p.at][FOUND_MEAN] = 2 * median_count >= WINDOW && p.cell > WINDOW ? median_sum / median_count : NULL_VALUE;
  found[p.at][FOUND_ROUGHNESS] = 2 * step_count >= WINDOW ? step_sum / step_count : NULL_VALUE;
}

KERNEL(summarise_blocks, const i64* edges, const double* held, const i64* latest, const FoundRow* found,
       BlockSummary* out) {
  __shared__ double measures[TILE][MEASURE_COUNT];
  Position p = locate(series, series_count);
  Past past(series[p.index], edges, held, latest, found);
  bool is_observed = p.inside && past.latest[p.cell] == p.cell;
#pragma unroll
  for (int which = 0; which < MEASURE_COUNT; ++which)
    measures[threadIdx.x][which] = is_observed ? past.measure(p.cell, which) : NULL_VALUE;
  __syncthreads();

  int block = threadIdx.x / MEASURE_COUNT;
  int which = threadIdx.x % MEASURE_COUNT;
  if (block >= TILE / BLOCK) return;
  int count = 0;
  double total = 0;
  double low = UNBOUNDED;
  double high = -UNBOUNDED;
  for (int i = block * BLOCK; i < (block + 1) * BLOCK; ++i) {
    double size = which == MEASURE_VALUE ? measures[i][which] : fabs(measures[i][which]);
    if (!isfinite(size)) continue;
    ++count;
    total += size;
    low = fmin(low, size);
    high = fmax(high, which == MEASURE_MATCHED ? fmin(size, fabs(measures[i][MEASURE_LAST])) : size);
  }
  MeanAndPeak& summary = out[(i64)blockIdx.x * (TILE / BLOCK) + block][which];
  summary.mean = count == 0 ? NULL_VALUE : which == MEASURE_VALUE ? -low : total / count;
  summary.peak = count == 0 ? NULL_VALUE : high;
}
