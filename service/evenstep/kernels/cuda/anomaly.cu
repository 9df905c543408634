// Anomalies from the past alone. cpu/anomaly.py explains each step; both add in the same order.

static_assert(WINDOW == WARP, "a window's sum is taken by shuffles");

struct Found { double distance, low, high, change; };

KERNEL(hold_readings, const double* column, const bool* imputed, double* held, bool* observed, i64* warm_from) {
  __shared__ double latest_in[TILE];
  __shared__ i64 count_in[TILE];
  const Series& s = series[blockIdx.x];
  i64 length = max((s.cells + TILE - 1) / TILE, 8LL);
  i64 start = s.cell_at + threadIdx.x * length;
  i64 stop = min(start + length, s.cell_at + s.cells);

  double latest = NULL_VALUE;
  i64 count = 0;
  for (i64 at = start; at < stop; ++at) {
    bool seen = !imputed[at] && isfinite(column[at]);
    observed[at] = seen;
    if (seen) {
      latest = column[at];
      ++count;
    }
  }
  latest_in[threadIdx.x] = latest;
  count_in[threadIdx.x] = count;
  if (threadIdx.x == 0) warm_from[blockIdx.x] = s.cells;
  __syncthreads();
  if (start >= stop) return;

  latest = NULL_VALUE;
  count = 0;
  for (int earlier = 0; earlier < threadIdx.x; ++earlier) {
    if (count_in[earlier]) {
      latest = latest_in[earlier];
      count += count_in[earlier];
    }
  }
  for (i64 at = start; at < stop; ++at) {
    if (observed[at]) {
      latest = column[at];
      if (++count == WARM_UP) warm_from[blockIdx.x] = at - s.cell_at + 1;
    }
    held[at] = latest;
  }
}

// Each lane holds a term for its own cell and for the cell one warp earlier, and gets the sum over its window.
__device__ inline double window_sum(double earlier, double own) {
  int lane = threadIdx.x % WARP;
  for (int distance = 1; distance < WARP; distance *= 2) {
    own += __shfl_sync(WHOLE_WARP, lane < WARP - distance ? own : earlier, (lane - distance) & (WARP - 1));
    if (distance < WARP / 2) earlier += __shfl_up_sync(WHOLE_WARP, earlier, distance);
  }
  return own;
}

KERNEL(match_windows, const double* __restrict__ held, const bool* __restrict__ all_observed, Found* found) {
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  i64 t = p.cell;
  i64 warp_start = t - threadIdx.x % WARP;
  if (warp_start >= s.cells) return;
  const double* x = held + s.cell_at;
  const bool* observed = all_observed + s.cell_at;
  auto value = [&](i64 cell) { return cell >= 0 && cell < s.cells ? x[cell] : NULL_VALUE; };
  auto square = [](double difference) { return difference * difference; };
  double own = value(t);
  double earlier = value(t - WARP);
  double own_weight = p.inside && observed[t];
  double earlier_weight = t >= WARP && observed[t - WARP];

  double best = UNBOUNDED;
  double low = UNBOUNDED;
  double high = -UNBOUNDED;
  int match = 0;
  int lags = min((i64)HISTORY, warp_start + WARP - 1);
  for (int lag = 1; lag <= lags; ++lag) {
    double then = value(t - lag);
    low = then < low ? then : low;
    high = then > high ? then : high;
    if (lag < WINDOW || lag > warp_start) continue;  // the match would overlap its window, or start off the grid
    double sum = window_sum(earlier_weight * square(earlier - value(t - WARP - lag)), own_weight * square(own - then));
    if (sum * TIE < best) {
      best = sum;
      match = lag;
    }
  }
  if (!p.inside) return;

  double count = 0;
  double shift = 0;
  double miss = 0;
  double jitter = 0;
  for (i64 u = t - WINDOW + 1; match && u <= t; ++u) {
    count += observed[u];
    shift += observed[u] * (x[u] - x[u - match]);
  }
  if (count == 0) {
    found[p.at] = {NULL_VALUE, low, high, 0};
    return;
  }
  shift /= count;
  for (i64 u = t - WINDOW + 1; u <= t; ++u) {
    miss += observed[u] * square(x[u] - x[u - match] - shift);
    jitter += observed[u] * square(x[u] - x[u - 1]);
  }
  double trust = miss > 0 ? jitter / (jitter + miss) : 1;
  found[p.at] = {sqrt(best / count), low, high, trust * (x[t + 1 - match] - x[t] + shift)};
}

KERNEL(score_anomalies, const double* held, const bool* all_observed, const Found* all_found, const i64* warm_from,
       double* out_scores, double* out_expected) {
  __shared__ double distances[TILE + MEMORY], errors[TILE + MEMORY];  // a distance is -1 where unknown
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  const double* x = held + s.cell_at;
  const bool* observed = all_observed + s.cell_at;
  const Found* found = all_found + s.cell_at;
  auto error = [&](i64 t) { return fmin(fabs(x[t] - x[t - 1] - found[t - 1].change), fabs(x[t] - x[t - 1])); };

  i64 oldest = p.start - WINDOW - MEMORY + 1;
  i64 t = p.cell;
  for (int i = threadIdx.x; i < TILE + MEMORY; i += TILE) {
    i64 u = oldest + i;
    bool known = u >= 0 && u < s.cells && observed[u] && found[u].distance >= 0;
    distances[i] = known ? found[u].distance : -1;
    errors[i] = known ? error(u) : 0;
  }
  __syncthreads();
  if (!p.inside) return;
  if (t < warm_from[p.index]) {
    out_scores[p.at] = NULL_VALUE;
    out_expected[p.at] = NULL_VALUE;
    return;
  }

  Found own = found[t];
  double top = fmax(own.high, x[t]);
  double bottom = fmin(own.low, x[t]);
  double score = 0;
  if (observed[t] && top - bottom > ROUNDING * fmax(fabs(top), fabs(bottom))) {
    score = RANGE_GAIN * fmax(0.0, fmax(x[t] - own.high, own.low - x[t])) / (top - bottom);
    double count = 0;
    double total = 0;
    double squares = 0;
    double worst = 0;
    double least = LEAST_USUAL * (top - bottom);
    for (int i = max((i64)threadIdx.x, -oldest); i < threadIdx.x + MEMORY; ++i) {
      double distance = distances[i];
      if (distance >= 0) {
        count += 1;
        total += distance;
        squares += distance * distance;
        worst = fmax(worst, errors[i]);
      }
    }
    if (count >= WINDOW && own.distance >= 0) {
      double mean = total / count;
      double deviation = sqrt(squares / count - 0.999 * (mean * mean));
      score = fmax(score, own.distance / fmax(mean + SIGMAS * deviation, least));
      if (observed[t - 1]) score = fmax(score, ERROR_GAIN * error(t) / fmax(worst, least));
    }
  }
  out_scores[p.at] = finite_or_nan(score);
  out_expected[p.at] = finite_or_nan(x[t - 1] + found[t - 1].change);
}

KERNEL(flag_onsets, const double* scores, bool* out) {
  const Series& s = series[blockIdx.x];
  i64 quiet_until = 0;
  for (i64 start = 0; start < s.cells; start += TILE) {
    i64 t = start + threadIdx.x;
    bool high = t < s.cells && scores[s.cell_at + t] > s.threshold * TIE;
    bool flagged = false;
    while (__syncthreads_or(high && t >= quiet_until)) {
      i64 onset = Block::reduce(high && t >= quiet_until ? t : HIGHEST, Min());
      flagged |= t == onset;
      quiet_until = onset + 1 + QUIET;
    }
    if (t < s.cells) out[s.cell_at + t] = flagged;
  }
}
