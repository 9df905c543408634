// The detector's measures of one cell. cpu/measures.py explains each; both add in the same order.

constexpr int MEASURE_COUNT = MEASURE_VALUE + 1;
typedef double FoundRow[FOUND_ROUGHNESS + 1];
struct MeanAndPeak { double mean, peak; };  // of VALUE, the negated lowest and the highest
typedef MeanAndPeak BlockSummary[MEASURE_COUNT];

__device__ inline double nearer(double a, double b) { return fabs(a) < fabs(b) ? a : b; }

__device__ inline void insert_in_order(double* ranked, int count, double value) {
  for (; count && ranked[count - 1] > value; --count) ranked[count] = ranked[count - 1];
  ranked[count] = value;
}

// One series' cells.
struct Past {
  const double* x;
  const i64* latest;
  const FoundRow* found;
  Shifts shifts;
  i64 season;

  __device__ Past(const Series& s, const i64* edges, const double* held, const i64* all_latest, const FoundRow* all)
      : x(held + s.cell_at), latest(all_latest + s.cell_at), found(all + s.cell_at), shifts(shifts_of(s, edges)),
        season(max(s.season, 1LL)) {}

  __device__ double move(int near, i64 t, int gap) const {
    return t >= gap ? found[t][near] - found[t - gap][FOUND_MEAN] : NULL_VALUE;
  }

  __device__ bool spans_clock_change(i64 t, int gap) const {
    return shifts.count && shifts.at(t) != shifts.at(t - gap - WINDOW);
  }

  __device__ __noinline__ int rank_earlier_moves(int near, i64 t, int gap, double* ranked) const {
    i64 period = (gap + WINDOW + season - 1) / season * season;
    int count = 0;
    for (int back = 1; back <= MOST_SEASONS; ++back) {
      i64 then = t - back * period;
      if (then < 0 || (back > 3 && back * period > HISTORY)) break;
      if (shifts.count) then = min(then + shifts.at(t) - shifts.at(then), t - 1);
      if (spans_clock_change(then, gap)) continue;
      double earlier = move(near, then, gap);
      if (!isnan(earlier)) insert_in_order(ranked, count++, earlier);
    }
    return count;
  }

  __device__ double predict(i64 t, int predictor) const {
    if (t < 1 || t - latest[t - 1] > LONGEST_BRIDGED) return NULL_VALUE;
    if (predictor >= MEASURE_LAST) return x[t - 1] + (predictor == MEASURE_MATCHED ? found[t - 1][FOUND_CHANGE] : 0);
    if (t <= WINDOW) return NULL_VALUE;
    double mean = found[t - 1][FOUND_MEAN];
    if (predictor == MEASURE_SMOOTH)
      return mean + (mean - found[t - 1 - WINDOW][FOUND_MEAN]) * ((WINDOW + 3.0) / (2 * WINDOW));
    double ranked[MOST_SEASONS];
    int count = season > 1 && !spans_clock_change(t, 1) ? rank_earlier_moves(FOUND_READING, t, 1, ranked) : 0;
    if (count < 3) return NULL_VALUE;
    int left_out = (count + 1) / 4;
    double total = 0;
    for (int at = left_out; at < count - left_out; ++at) total += ranked[at];
    return mean + total / (count - 2 * left_out);
  }

  __device__ double departure(int near, i64 t, int gap) const {
    double own = move(near, t, gap);
    if (isnan(own) || spans_clock_change(t, gap)) return NULL_VALUE;
    double ranked[MOST_SEASONS];
    int count = rank_earlier_moves(near, t, gap, ranked);
    if (count > 1) return nearer(own - ranked[(count - 1) / 2], own - ranked[count / 2]);
    if (count == 1) return nearer(own, own - ranked[0]);
    return gap < DRIFT_GAP ? nearer(own, own - move(near, t - gap, gap)) : NULL_VALUE;
  }

  __device__ bool is_repeat(i64 t) const { return t > 0 && fabs(x[t] - x[t - 1]) <= ROUNDING * fabs(x[t]); }

  __device__ int repeats(i64 t) const {
    int count = 0;
    for (; count < LONGEST_RUN && is_repeat(t); t = latest[t - 1]) ++count;
    return count;
  }

  // For a cell that has a reading.
  __device__ double measure(i64 t, int which) const {
    switch (which) {
      case MEASURE_SHAPE: return found[t][FOUND_DISTANCE];
      case MEASURE_JUMP: return departure(FOUND_SHORT_MEAN, t, JUMP_GAP);
      case MEASURE_SHIFT: return departure(FOUND_MEAN, t, SHIFT_GAP);
      case MEASURE_DRIFT: return departure(FOUND_MEAN, t, DRIFT_GAP);
      case MEASURE_NOISE: return found[t][FOUND_ROUGHNESS];
      case MEASURE_RUN: return t > 0 && latest[t - 1] >= 0 && !is_repeat(t) ? repeats(latest[t - 1]) : NULL_VALUE;
      case MEASURE_VALUE: return x[t];
      default: return x[t] - predict(t, which);
    }
  }
};
