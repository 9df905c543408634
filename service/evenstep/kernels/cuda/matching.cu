// The detector's search. cpu/matching.py explains each step; both add in the same order.

static_assert(WINDOW == WARP, "a window's sum is taken by shuffles");

KERNEL(hold_readings, const double* column, const bool* imputed, double* held, i64* latest, i64* warm_from) {
  __shared__ i64 latest_in[TILE], count_in[TILE];
  const Series& s = series[blockIdx.x];
  i64 length = max((s.cells + TILE - 1) / TILE, 8LL);
  i64 start = threadIdx.x * length;
  i64 stop = min(start + length, s.cells);
  auto is_observed = [&](i64 t) { return !imputed[s.cell_at + t] && isfinite(column[s.cell_at + t]); };

  i64 cell = -1;
  i64 count = 0;
  for (i64 t = start; t < stop; ++t) {
    if (is_observed(t)) {
      cell = t;
      ++count;
    }
  }
  latest_in[threadIdx.x] = cell;
  count_in[threadIdx.x] = count;
  if (threadIdx.x == 0) warm_from[blockIdx.x] = s.cells;
  __syncthreads();
  if (start >= stop) return;

  cell = -1;
  count = 0;
  for (int earlier = 0; earlier < threadIdx.x; ++earlier) {
    cell = max(cell, latest_in[earlier]);
    count += count_in[earlier];
  }
  for (i64 t = start; t < stop; ++t) {
    if (is_observed(t)) {
      cell = t;
      if (++count == WARM_UP) warm_from[blockIdx.x] = t + 1;
    }
    held[s.cell_at + t] = cell < 0 ? NULL_VALUE : column[s.cell_at + cell];
    latest[s.cell_at + t] = cell;
  }
}

__device__ inline double square(double difference) { return difference * difference; }

// Each lane holds a term for its own cell and for the cell one warp earlier, and gets the sum over its window.
__device__ inline double window_sum(double earlier, double own) {
  int lane = threadIdx.x % WARP;
  for (int distance = 1; distance < WARP; distance *= 2) {
    own += __shfl_sync(WHOLE_WARP, lane < WARP - distance ? own : earlier, (lane - distance) & (WARP - 1));
    if (distance < WARP / 2) earlier += __shfl_up_sync(WHOLE_WARP, earlier, distance);
  }
  return own;
}

// Writes a match's distance and the next change, unless the window has no reading.
template <class Value, class Weight>
__device__ void follow_match(Value x, Weight weight, i64 t, int lag, double squares, double* found) {
  double count = 0;
  double shift = 0;
  double miss = 0;
  double jitter = 0;
  for (i64 u = t - WINDOW + 1; u <= t; ++u) {
    count += weight(u);
    shift += weight(u) * (x(u) - x(u - lag));
  }
  if (count == 0) return;
  shift /= count;
  for (i64 u = t - WINDOW + 1; u <= t; ++u) {
    miss += weight(u) * square(x(u) - x(u - lag) - shift);
    jitter += weight(u) * square(x(u) - x(u - 1));
  }
  double trust = miss > 0 ? jitter / (jitter + miss) : 1;
  found[FOUND_DISTANCE] = sqrt(squares / count);
  found[FOUND_CHANGE] = trust * (x(t + 1 - lag) - x(t) + shift);
}

KERNEL(match_windows, const double* __restrict__ held, const i64* __restrict__ all_latest, FoundRow* found) {
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  i64 t = p.cell;
  i64 warp_start = t - threadIdx.x % WARP;
  if (warp_start >= s.cells) return;
  if (p.inside) found[p.at][FOUND_DISTANCE] = found[p.at][FOUND_CHANGE] = NULL_VALUE;
  if (min(p.start + TILE, s.cells) <= s.cells - s.rows - MATCHED_BEFORE) return;
  const double* x = held + s.cell_at;
  const i64* latest = all_latest + s.cell_at;
  auto value = [&](i64 cell) { return cell >= 0 && cell < s.cells ? x[cell] : NULL_VALUE; };
  auto weight = [&](i64 cell) -> double { return cell >= 0 && cell < s.cells && latest[cell] == cell; };
  double own = value(t);
  double earlier = value(t - WARP);
  double own_weight = weight(t);
  double earlier_weight = weight(t - WARP);

  double best = UNBOUNDED;
  int match = 0;
  int lags = min((i64)HISTORY, warp_start);  // a longer lag would start off the grid
  for (int lag = WINDOW; lag <= lags; ++lag) {
    double sum = window_sum(earlier_weight * square(earlier - value(t - WARP - lag)),
                            own_weight * square(own - value(t - lag)));
    if (sum * TIE < best) {
      best = sum;
      match = lag;
    }
  }
  if (p.inside && match) follow_match([&](i64 cell) { return x[cell]; }, weight, t, match, best, found[p.at]);
}
