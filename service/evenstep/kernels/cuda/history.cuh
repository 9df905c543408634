// The part of a series that the forecaster fits. cpu/history.py describes each function.
//
// A block forecasts one series. Unless a function says otherwise, all of the block's threads call it, all get the same
// result, and what it wrote is visible to all when it returns.

using Candidates = Threads<CANDIDATE_COUNT>;

// This thread's share of a loop.
#define FOR_SHARE(i, count) for (int i = threadIdx.x; i < (count); i += CANDIDATE_COUNT)

struct History {
  double* values;
  Shifts shifts;
  i64 start, gap;
  int length, readings, repeats, season, long_season;

  __device__ bool has_nested_seasons() const { return season > 1 && long_season % season == 0; }

  __device__ int reach() const { return season > 1 ? season : min(max(readings / 8, SHORTEST_REACH), LONGEST_REACH); }

  __device__ double recency(int t) const { return t + 0.5 * length; }

  __device__ int phase_at(i64 t, int period) const {
    int phase = (t + shifts.at(start + t) - shifts.at(start)) % period;
    return phase < 0 ? phase + period : phase;
  }

  // One thread visits the cells of one phase, in order.
  template <class Visit> __device__ void for_phase(int phase, int period, Visit visit) const {
    for (int from = 0; from < length;) {
      i64 jump = shifts.next(start + from) - start;
      int stop = jump > from && jump < length ? jump : length;
      for (int t = from + (phase - phase_at(from, period) + period) % period; t < stop; t += period) visit(t);
      from = stop;
    }
  }
};

__device__ int repeats_of(const History& history, int season) {
  int repeats = 0;
  FOR_SHARE(phase, min(season, history.length)) {
    int readings = 0;
    for (int t = phase; t < history.length; t += season) readings += !isnan(history.values[t]);
    repeats += max(readings - 1, 0);
  }
  return Candidates::reduce(repeats, Sum());
}

__device__ int usable_season(const History& history, int season) {
  return season > 1 && history.length >= 2 * season && 4 * repeats_of(history, season) >= history.readings ? season : 1;
}

__device__ History history_of(const Series& s, const i64* edges, const double* cells, const bool* imputed,
                              bool zero_filled, double* values) {
  auto is_reading = [&](i64 cell) { return isfinite(cells[cell]) && (zero_filled || !imputed[cell]); };
  i64 end = 0;
  for (i64 cell = s.cells - 1 - threadIdx.x; cell >= 0 && !end; cell -= CANDIDATE_COUNT)
    end = is_reading(cell) ? cell + 1 : 0;
  end = Candidates::reduce(end, Max());
  i64 span = max((i64)FIT_CELLS, max(FIT_SEASONS * s.season, FIT_LONG_SEASONS * s.long_season));
  i64 start = max(0LL, end - span) + threadIdx.x;
  while (start < end && !is_reading(start)) start += CANDIDATE_COUNT;
  start = min(Candidates::reduce(start, Min()), end);

  History history = {values, shifts_of(s, edges), start, s.cells - end, (int)(end - start)};
  int readings = 0;
  FOR_SHARE(t, history.length) {
    values[t] = is_reading(start + t) ? cells[start + t] : NULL_VALUE;
    readings += is_reading(start + t);
  }
  history.readings = Candidates::reduce(readings, Sum());
  history.season = usable_season(history, s.season);
  history.long_season = usable_season(history, s.long_season);
  history.repeats = repeats_of(history, history.season);
  return history;
}

// For one thread.
__device__ void unwrap(double* angles, int length) {
  double east = 0;
  double north = 0;
  bool is_steady = true;
  double last = angles[0];
  for (int t = 0; t < length; ++t) {
    if (isnan(angles[t])) continue;
    east += sin(angles[t] * RADIANS_PER_DEGREE);
    north += cos(angles[t] * RADIANS_PER_DEGREE);
    is_steady &= fabs(wrap_angle(angles[t] - last + 180) - 180) <= STEADY_TURN;
    last = angles[t];
  }
  double nearby = is_steady ? angles[0] : rint(atan2(east, north + 1e-6) / RADIANS_PER_DEGREE) + 0.25;
  for (int t = 0; t < length; ++t) {
    if (isnan(angles[t])) continue;
    angles[t] += 360 * rint((nearby - angles[t]) / 360);
    if (is_steady) nearby = angles[t];
  }
}
