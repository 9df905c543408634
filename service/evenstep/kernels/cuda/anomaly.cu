// The detector's scores and flags. cpu/anomaly.py explains each step.

enum { SPIKE, SHIFT, DRIFT, NOISE, SHAPE, STUCK, SILENT, REASON_COUNT };
static_assert(SPIKE + 1 == REASON_SPIKE && SILENT + 1 == REASON_SILENT, "a score's place follows from its reason");
typedef float Scores[REASON_COUNT];

struct Band { double expected, below, above; };

template <class AnyPast> __device__ Band band_at(const AnyPast& past, const Limits& limits, i64 t) {
  const auto& x = past.x;
  int best = -1;
  double expected = x[t - 1];
  for (int predictor = 0; predictor < MEASURE_SHAPE; ++predictor) {
    double prediction = past.predict(t, predictor);
    if (predictor == MEASURE_MATCHED && past.found[t - 1][FOUND_DISTANCE] > limits.limit[MEASURE_SHAPE]) continue;
    bool is_usable = !isnan(prediction) && limits.limit[predictor] >= 0;
    if (is_usable && (best < 0 || limits.cautious_mean(predictor) * TIE < limits.cautious_mean(best))) {
      best = predictor;
      expected = prediction;
    }
  }
  if (best < 0) {
    double margin = fmax(fmax((limits.high - limits.low) / 2, limits.least), limits.limit[MEASURE_LAST]);
    return {expected, fmax(expected - limits.low, 0.0) + margin, fmax(limits.high - expected, 0.0) + margin};
  }

  double limit = limits.limit[best];
  if (best == MEASURE_MATCHED && fabs(x[t] - expected) > fmax(limit, fabs(x[t] - x[t - 1]))) expected = x[t - 1];
  if (best >= MEASURE_LAST) {
    double before = past.predict(t - 1, MEASURE_LAST);
    if (fabs(x[t - 1] - before) > limit && fabs(x[t] - before) < fabs(x[t] - expected)) expected = before;
  }
  double margin = RANGE_MARGIN * (limits.high - limits.low);
  return {expected, fmin(limit, fmax(expected - limits.low + margin, limits.tail_limit[best])),
          fmin(limit, fmax(limits.high + margin - expected, limits.tail_limit[best]))};
}

__device__ inline double score_of(double size, double limit) {
  double score = AT_LIMIT * fabs(size) / fmax(limit, LEAST_LIMIT * LEAST_LIMIT * fabs(size));
  return limit >= 0 && score >= 0 ? score : 0;
}

// Which departures are flagged.
struct Sensitivity { double threshold; i64 direction; double min_change; };

// `measure` gives this cell's by number. `scores` must be zero. `out` is the cell's place in the first of its rows.
template <class AnyPast, class MeasureOf>
__device__ void score_cell(const AnyPast& past, const Limits& limits, i64 t, MeasureOf measure, int repeats,
                           Sensitivity wanted, float* scores, bool explains, double* out, i64 cells) {
  Band band = band_at(past, limits, t);
  double highest = 0;
  if (past.latest[t] == t) {
    double value = past.x[t];
    double each[SILENT] = {};
    each[SPIKE] = score_of(value - band.expected, value > band.expected ? band.above : band.below);
    each[NOISE] = score_of(measure(MEASURE_NOISE), limits.limit[MEASURE_NOISE]);
    each[SHAPE] = score_of(measure(MEASURE_SHAPE), limits.limit[MEASURE_SHAPE]);
    if (limits.limit[MEASURE_RUN] < LONGEST_RUN) each[STUCK] = score_of(repeats, limits.limit[MEASURE_RUN]);

    double jumped = measure(MEASURE_JUMP);
    double shifted = measure(MEASURE_SHIFT);
    double drifted = measure(MEASURE_DRIFT);
    double jump = score_of(jumped, limits.limit[MEASURE_JUMP]);
    double shift = score_of(shifted, limits.limit[MEASURE_SHIFT]);
    double drift = score_of(drifted, limits.limit[MEASURE_DRIFT]);
    double moved = fmax(fmax(jump, shift), drift);
    if (fmax(jump, shift) > SHIFT_SHARE * drift) each[SHIFT] = moved;
    else each[DRIFT] = moved;
    double lead = drift == moved ? drifted : shift == moved ? shifted : jumped;
    if (moved > AT_LIMIT) {
      int gap = drift == moved ? DRIFT_GAP : shift == moved ? SHIFT_GAP : JUMP_GAP;
      double level = past.found[t][FOUND_SHORT_MEAN] - past.departure(FOUND_SHORT_MEAN, t, gap);
      if (!isnan(level)) band.expected = level;
    }

    double change = value - band.expected;
    bool may_flag = fabs(change) >= wanted.min_change && (wanted.direction == 0 || wanted.direction * change > 0);
    for (int reason = 0; reason < SILENT; ++reason) {
      bool is_allowed = may_flag && !((reason == SHIFT || reason == DRIFT) && wanted.direction * lead < 0);
      scores[reason] = is_allowed || reason == STUCK ? each[reason] : -each[reason];
      highest = fmax(highest, each[reason]);
    }
  }
  double scale = wanted.threshold / AT_LIMIT;
  out[0] = highest;
  out[cells] = finite_or_nan(band.expected);
  if (explains && wanted.direction <= 0)
    out[2 * cells] = finite_or_nan(band.expected - fmax(band.below * scale, wanted.min_change));
  if (explains && wanted.direction >= 0)
    out[3 * cells] = finite_or_nan(band.expected + fmax(band.above * scale, wanted.min_change));
}

__device__ inline double silent_for(const Series& s, const i64* edges, i64 since, i64 t) {
  i64 until = s.end == NO_BOUND ? edge(s, edges, t + 1) : min(edge(s, edges, t + 1), s.end);
  return (double)((u64)max(until, since) - (u64)since);
}

__device__ inline void score_silence(const Series& s, const i64* edges, i64 since, i64 t, double silence, float* scores,
                                     double* out) {
  if (silent_for(s, edges, since, t) < silence) return;
  *out = AT_LIMIT * silent_for(s, edges, since, t) / silence;
  scores[SILENT] = silent_for(s, edges, since, t - 1) >= silence ? 1 : 2;
}

KERNEL(score_anomalies, const i64* edges, const double* held, const bool* imputed, const i64* latest,
       const FoundRow* found, const BlockSummary* summaries, const i64* warm_from, double threshold, i64 direction,
       double min_change, double silence, Scores* all_scores, bool explains, double* out, i64 cells) {
  __shared__ Limits by_block[TILE / BLOCK];
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  i64 t = p.cell;
  i64 scored_from = s.cells - s.rows - SCORED_BEFORE;
  i64 warm = max(scored_from, warm_from[p.index]);

  int block = threadIdx.x / BLOCK;
  int which = threadIdx.x % BLOCK;
  bool finds_limit = which < MEASURE_COUNT && t - which < s.cells && t - which + BLOCK > warm;
  Limits& limits = by_block[block];
  if (finds_limit) limits.read(summaries + s.tile_at * (TILE / BLOCK), t / BLOCK, max(s.season, 1LL), which);
  __syncthreads();
  if (finds_limit) limits.settle(which);
  __syncthreads();
  if (!p.inside) return;

  float* scores = all_scores[p.at];
  for (int reason = 0; reason < REASON_COUNT; ++reason) scores[reason] = 0;
  for (int row = 0; row < (explains ? 4 : 2); ++row) out[row * cells + p.at] = NULL_VALUE;
  if (t < scored_from) return;
  BatchPast past = past_of(s, edges, held, latest, found);
  if (t >= warm) {
    int repeats = limits.limit[MEASURE_RUN] < LONGEST_RUN && past.latest[t] == t ? past.repeats(t) : 0;
    Sensitivity wanted = {threshold >= 0 ? threshold : s.threshold, direction, min_change};
    auto measure = [&](int which) { return past.measure(t, which); };
    score_cell(past, limits, t, measure, repeats, wanted, scores, explains, out + p.at, cells);
  }
  if (silence > 0 && imputed[p.at])
    score_silence(s, edges, edge(s, edges, past.latest[t] + 1), t, silence, scores, out + p.at);
}

__device__ inline bool has_other_cause(const Scores* scores, i64 t, double threshold) {
  for (i64 u = max(t - QUIET, 0LL); u <= t; ++u)
    for (int cause = 0; cause < SILENT; ++cause)
      if (cause != SHAPE && fabsf(scores[u][cause]) > threshold) return true;
  return false;
}

__device__ inline bool is_explained(const Scores* scores, i64 t, int reason, double threshold) {
  double worse = reason == SPIKE ? WORSE_SPIKE : WORSE_OTHER;
  for (i64 u = t; u >= max(t - QUIET, 0LL); --u) {
    for (int cause = 0; cause < (u == t ? reason : SILENT); ++cause) {
      double size = fabs((double)scores[u][cause]);
      if (size <= threshold || !EXPLAINS[cause * SILENT + reason]) continue;
      bool is_alike = cause == reason || ((cause == SHIFT || cause == DRIFT) && (reason == SHIFT || reason == DRIFT));
      if (is_alike && scores[u][cause] < 0) continue;
      if (cause == SPIKE && t - u > SPIKE_LENGTH) size = fmin(size, MOST_HIDING * threshold);
      if (scores[t][reason] < worse * size) return true;
    }
  }
  return false;
}

struct Flag { bool is_set; int reason; };

__device__ inline Flag flag_cell(const Scores* scores, i64 t, double threshold) {
  const float* own = scores[t];
  threshold *= TIE;
  int chosen = own[SILENT] ? SILENT : -1;
  bool is_flagged = own[SILENT] > 1;
  for (int reason = 0; reason < SILENT && !is_flagged; ++reason) {
    if (own[reason] <= threshold) continue;
    if (reason == SHAPE && has_other_cause(scores, t, threshold)) continue;
    is_flagged = !is_explained(scores, t, reason, threshold);
    if (is_flagged || chosen < 0 || own[reason] > own[chosen]) chosen = reason;
  }
  return {is_flagged, chosen + 1};
}

KERNEL(flag_onsets, const Scores* all_scores, double given, bool* flags, bool explains, double* reasons) {
  Position p = locate(series, series_count);
  if (!p.inside) return;
  const Series& s = series[p.index];
  Flag flag = flag_cell(all_scores + s.cell_at, p.cell, given >= 0 ? given : s.threshold);
  flags[p.at] = flag.is_set;
  if (explains) reasons[p.at] = flag.reason;
}
