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

// A cell's part in the sums of its windows. Each is NaN where there is none.
struct Terms { double median, step; };

template <class Values, class Latest> __device__ Terms window_terms(const Values& x, const Latest& latest, i64 t) {
  Terms terms = {NULL_VALUE, NULL_VALUE};
  if (t < 0 || latest[t] != t) return terms;
  auto reading_before = [&](i64 cell) -> i64 { return cell > 0 ? latest[cell - 1] : -1; };
  i64 a = reading_before(t);
  i64 b = reading_before(a);
  i64 c = reading_before(b);
  if (b >= 0 && t - b <= WINDOW) terms.median = fmax(fmin(x[t], x[a]), fmin(fmax(x[t], x[a]), x[b]));
  if (c >= 0 && t - c <= WINDOW) terms.step = fmin(fabs(x[t] - x[a]), fabs(x[b] - x[c]));
  return terms;
}

// The means of the window that ends at cell `t`, from its terms by lag.
template <class TermsAt> __device__ void average_window(TermsAt terms_at, i64 t, double* found) {
  double median_sum = 0;
  double step_sum = 0;
  int median_count = 0;
  int step_count = 0;
  for (int lag = 0; lag < WINDOW; ++lag) {
    Terms terms = terms_at(lag);
    if (!isnan(terms.median)) {
      median_sum += terms.median;
      ++median_count;
    }
    if (!isnan(terms.step)) {
      step_sum += terms.step;
      ++step_count;
    }
    if (lag == SHORT_WINDOW - 1) found[FOUND_SHORT_MEAN] = median_count >= lag ? median_sum / median_count : NULL_VALUE;
  }
  found[FOUND_MEAN] = 2 * median_count >= WINDOW && t > WINDOW ? median_sum / median_count : NULL_VALUE;
  found[FOUND_ROUGHNESS] = 2 * step_count >= WINDOW ? step_sum / step_count : NULL_VALUE;
}

// One measure over some cells.
struct Totals {
  double count = 0, total = 0, low = UNBOUNDED, high = -UNBOUNDED;

  __device__ void add(const double* measures, int which) {
    double size = which == MEASURE_VALUE ? measures[which] : fabs(measures[which]);
    if (!isfinite(size)) return;
    ++count;
    total += size;
    low = fmin(low, size);
    high = fmax(high, which == MEASURE_MATCHED ? fmin(size, fabs(measures[MEASURE_LAST])) : size);
  }

  __device__ MeanAndPeak summary(int which) const {
    if (count == 0) return {NULL_VALUE, NULL_VALUE};
    return {which == MEASURE_VALUE ? -low : total / count, high};
  }
};

// One series' cells. Each of the three types is indexed by cell: a pointer in a batch, and a view of the state in a step.
template <class Values, class Latest, class Windows> struct Past {
  Values x;
  Latest latest;
  Windows found;
  Shifts shifts;
  i64 season;
  i64 shifts_origin = 0;  // cell 0, as the shifts count

  __device__ i64 shift_at(i64 t) const { return shifts.at(t + shifts_origin); }

  __device__ double move(int near, i64 t, int gap) const {
    return t >= gap ? found[t][near] - found[t - gap][FOUND_MEAN] : NULL_VALUE;
  }

  __device__ bool spans_clock_change(i64 t, int gap) const {
    return shifts.count && shift_at(t) != shift_at(t - gap - WINDOW);
  }

  __device__ i64 season_period(int gap) const { return (gap + WINDOW + season - 1) / season * season; }

  __device__ i64 earlier_cell(i64 period, i64 t, int back) const {
    i64 then = t - back * period;
    if (then < 0 || (back > 3 && back * period > HISTORY)) return -1;
    return shifts.count ? max(min(then + shift_at(t) - shift_at(then), t - 1), 0LL) : then;
  }

  __device__ __noinline__ int rank_earlier_moves(int near, i64 t, int gap, double* ranked) const {
    i64 period = season_period(gap);
    int count = 0;
    for (int back = 1; back <= MOST_SEASONS; ++back) {
      i64 then = earlier_cell(period, t, back);
      if (then < 0) break;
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

using BatchPast = Past<const double*, const i64*, const FoundRow*>;

__device__ inline BatchPast past_of(const Series& s, const i64* edges, const double* held, const i64* latest,
                                    const FoundRow* found) {
  return {held + s.cell_at, latest + s.cell_at, found + s.cell_at, shifts_of(s, edges), max(s.season, 1LL)};
}
