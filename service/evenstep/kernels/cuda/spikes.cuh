// Lone wild readings. cpu/spikes.py explains them.

__device__ double mean_change(const double* values, int length, int lag) {
  double total = 0;
  int count = 0;
  FOR_SHARE(t, length - lag) {
    double change = fabs(values[t + lag] - values[t]);
    if (isnan(change)) continue;
    total += change;
    ++count;
  }
  total = Candidates::reduce(total, Sum());
  return total / Candidates::reduce(count, Sum());
}

// For one thread.
__device__ double trimmed(const History& history, const double* values, int t, double margin) {
  double sign = values[t] > values[t - 1] ? 1 : -1;
  double least = sign * values[t] - margin;
  double before = sign * values[t - 1];
  double after = t + 1 < history.length ? sign * values[t + 1] : before;
  if (!(before < least && after < least)) return values[t];
  double bound = fmax(before, after);
  i64 at = history.start + t;
  const i64 seasons[] = {history.season, history.long_season};
  for (i64 season : seasons) {
    int slip = season >= SLIPPING_SEASON;
    for (i64 distance = -SPIKE_SEASONS * season; distance <= SPIKE_SEASONS * season; distance += season) {
      if (season == 1 || distance == 0) continue;
      i64 in_phase = t + distance + history.shifts.at(at) - history.shifts.at(at + distance);
      for (i64 other = max(in_phase - slip, 0LL); other <= in_phase + slip && other < history.length; ++other)
        bound = fmax(bound, sign * values[other]);
    }
  }
  return bound < least ? sign * bound : values[t];
}

// `untrimmed` has room for a number a cell.
__device__ void trim_spikes(const History& history, double* values, double* untrimmed) {
  FOR_SHARE(t, history.length) untrimmed[t] = values[t];
  __syncthreads();
  double margin = SPIKE_STEPS * TIE * mean_change(untrimmed, history.length, 1);
  int past = history.length - 1;
  double over_two = mean_change(untrimmed, past, 2 * history.season);
  bool is_level = over_two < MOST_WANDER * mean_change(untrimmed, past, history.season);
  FOR_SHARE(t, past + is_level)
    if (t) values[t] = trimmed(history, untrimmed, t, margin);
  __syncthreads();
}
