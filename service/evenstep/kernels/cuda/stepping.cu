// The detector for streams. cpu/stepping.py explains each step, and kernels/detector_state.py each field.

struct DetectorState {
  i64 cells, readings, repeats, last_reading_end, next_edge, is_set;
  double distance, change;
  Totals totals[MEASURE_COUNT];
  BlockSummary summaries[KEPT_BLOCKS];
  Scores scores[QUIET + 1];
  Limits limits;

  // For a whole warp.
  __device__ void find_limits(i64 block, i64 season) {
    int which = threadIdx.x;
    if (which < MEASURE_COUNT) limits.read(summaries - max(block - KEPT_BLOCKS, 0LL), block, season, which);
    __syncwarp();
    if (which < MEASURE_COUNT) limits.settle(which);
  }
};
static_assert(sizeof(DetectorState) == STATE_BYTES, "the host allocates by this");
static_assert(BLOCK == 64, "a word holds a block's bits");

__device__ inline i64 first_kept(i64 cell, i64 ring_cells) { return max((cell / BLOCK + 1) * BLOCK - ring_cells, 0LL); }

KERNEL(save_state, const i64* edges, const double* held, const i64* latest, const FoundRow* found,
       const BlockSummary* summaries, const Scores* scores, DetectorState* states, double* rings,
       u64* all_observed, i64 ring_cells) {
  __shared__ double measures[BLOCK][MEASURE_COUNT];
  const Series& s = series[blockIdx.x];
  DetectorState& state = states[s.slot];
  BatchPast past = past_of(s, edges, held, latest, found);
  int own = threadIdx.x;
  i64 cells = s.cells - 1;
  i64 block = cells / BLOCK;

  i64 readings = 0;
  for (i64 t = own; t < cells; t += TILE) readings += past.latest[t] == t;
  readings = Block::reduce(readings, Sum());
  if (own == 0) {
    i64 last_reading = cells ? past.latest[cells - 1] : -1;
    state.is_set = 1;
    state.cells = cells;
    state.readings = min(readings, (i64)WARM_UP);
    state.repeats = past.repeats(last_reading);
    state.next_edge = edge(s, edges, cells);
    state.last_reading_end = edge(s, edges, last_reading + 1);
    state.distance = cells ? past.found[cells - 1][FOUND_DISTANCE] : NULL_VALUE;
    state.change = cells ? past.found[cells - 1][FOUND_CHANGE] : NULL_VALUE;
  }

  i64 oldest = first_kept(cells, ring_cells);
  for (i64 t = oldest + own; t < cells; t += TILE) rings[s.slot * ring_cells + t % ring_cells] = past.x[t];
  for (i64 start = oldest + own * BLOCK; start < cells; start += TILE * BLOCK) {
    u64 bits = 0;
    for (i64 t = start; t < min(start + BLOCK, cells); ++t) bits |= (u64)(past.latest[t] == t) << (t - start);
    all_observed[(s.slot * ring_cells + start % ring_cells) / BLOCK] = bits;
  }

  int kept = min(block, (i64)KEPT_BLOCKS);
  const BlockSummary* recent = summaries + s.tile_at * (TILE / BLOCK) + block - kept;
  for (int i = own; i < kept * MEASURE_COUNT; i += TILE)
    state.summaries[i / MEASURE_COUNT][i % MEASURE_COUNT] = recent[i / MEASURE_COUNT][i % MEASURE_COUNT];
  if (own < QUIET) {
    i64 t = cells - QUIET + own;
    for (int reason = 0; reason < REASON_COUNT; ++reason)
      state.scores[own][reason] = t < 0 ? 0 : scores[s.cell_at + t][reason];
  }
  if (own < BLOCK) {
    i64 t = block * BLOCK + own;
    for (int which = 0; which < MEASURE_COUNT; ++which)
      measures[own][which] = t < cells && past.latest[t] == t ? past.measure(t, which) : NULL_VALUE;
  }
  __syncthreads();
  if (own < MEASURE_COUNT) {
    Totals totals;
    for (int i = 0; i < BLOCK; ++i) totals.add(measures[i], own);
    state.totals[own] = totals;
  }
  if (own < WARP) state.find_limits(block, past.season);
}

// The kept cells, counted from the oldest.
struct KeptValues {
  const double* ring;
  int oldest_at, size;

  __device__ int place(int t) const { return oldest_at + t - (oldest_at + t < size ? 0 : size); }
  __device__ double operator[](i64 t) const { return ring[place(t)]; }
};

struct KeptLatest {
  const u64* observed;
  KeptValues cells;

  __device__ i64 operator[](i64 cell) const {
    for (int t = cell; t >= 0; t -= t % BLOCK + 1) {
      u64 up_to_t = observed[cells.place(t) / BLOCK] << (BLOCK - 1 - t % BLOCK);
      if (up_to_t) return t - __clzll(up_to_t);
    }
    return -1;
  }

  // Whether every cell that the window at `t` reads had a reading.
  __device__ bool is_whole(int t) const {
    constexpr int READ = WINDOW + 3;
    if (t < READ - 1) return false;
    int after = BLOCK - 1 - t % BLOCK;
    u64 up_to_t = observed[cells.place(t) / BLOCK] << after;
    if (t % BLOCK < READ - 1) up_to_t |= observed[cells.place(t - READ + 1) / BLOCK] >> (BLOCK - after);
    return __clzll(~up_to_t) >= READ;
  }
};

struct WithoutGaps {
  __device__ i64 operator[](i64 cell) const { return cell; }
};

constexpr int GAP_COUNT = 4;
constexpr int WINDOWS_A_GAP = 2 * (MOST_SEASONS + 1) + 1;
constexpr int WINDOW_COUNT = GAP_COUNT * WINDOWS_A_GAP + 1;
constexpr int WINDOW_ROWS = (WINDOW_COUNT + WARP - 1) / WARP * WARP;

// The windows that one step reads. A whole warp looks one up, and gets the first row that has its cell.
struct KeptWindows {
  const int* cells;
  const FoundRow* rows;

  __device__ const double* operator[](i64 t) const {
    int start = 0;
    unsigned matches;
    while (!(matches = __ballot_sync(WHOLE_WARP, cells[start + threadIdx.x] == t)) && start + WARP < WINDOW_ROWS)
      start += WARP;
    return rows[start + max(__ffs(matches) - 1, 0)];
  }
};

using KeptPast = Past<KeptValues, KeptLatest, KeptWindows>;

// Row 0 is the window of cell `t`, and row 1 that of the cell before. Negative if this row has none.
__device__ inline i64 needed_window(const KeptPast& past, i64 t, int row) {
  if (row >= GAP_COUNT * WINDOWS_A_GAP) return row == GAP_COUNT * WINDOWS_A_GAP ? t - 1 - WINDOW : -1;
  int kind = row / WINDOWS_A_GAP;
  int gap = kind == 0 ? 1 : kind == 1 ? JUMP_GAP : kind == 2 ? SHIFT_GAP : DRIFT_GAP;
  int back = row % WINDOWS_A_GAP / 2;
  if (back > MOST_SEASONS) return t - 2 * gap;
  i64 period = past.season_period(gap);
  i64 then = back ? past.earlier_cell(period, t, back) : t;
  if (row % WINDOWS_A_GAP % 2) return then - gap;
  return kind && (!back || period == past.season_period(1)) ? -1 : then;  // the first kind has it
}

constexpr int LAGS_A_THREAD = 3;  // odd, so that a warp's reads of shared memory fall in different banks
constexpr int LAGS_A_ROUND = LAGS_A_THREAD * WARP;
constexpr int FEWEST_COMPARED = 8;  // cells, before a round's lags may be given up

struct LagSums {
  double of[LAGS_A_THREAD];

  __device__ bool any_below(double bound) const {
    bool is_below = false;
#pragma unroll
    for (double sum : of) is_below |= sum < bound;
    return is_below;
  }
};

// For a whole warp: over `count` cells from `now`, added in pairs as the batch's search does.
// If it `may_stop`, it gives a first part's sums once those are all too large to beat `best`.
template <int count, bool has_gaps, bool may_stop = true>
__device__ __forceinline__ LagSums compare(const double* now, const double* weights, const double* then, double best) {
  LagSums sums;
  if constexpr (count == 1) {
#pragma unroll
    for (int i = 0; i < LAGS_A_THREAD; ++i) sums.of[i] = (has_gaps ? *weights : 1.0) * square(*now - then[-i]);
  } else {
    constexpr int half = count / 2;
    LagSums left = compare<half, has_gaps, may_stop>(now, weights, then, best);
    if (may_stop && half >= FEWEST_COMPARED && !__any_sync(WHOLE_WARP, left.any_below(best))) return left;
    LagSums right = compare<half, has_gaps, false>(now + half, weights + half, then + half, best);
#pragma unroll
    for (int i = 0; i < LAGS_A_THREAD; ++i) sums.of[i] = left.of[i] + right.of[i];
  }
  return sums;
}

// For a whole warp. Its first thread writes the distance and the change.
__device__ inline void match_window(const KeptPast& past, i64 t, double* found) {
  __shared__ double now[WINDOW], weights[WINDOW], earlier[LAGS_A_ROUND + WINDOW];
  int own = threadIdx.x;
  if (own == 0) found[FOUND_DISTANCE] = found[FOUND_CHANGE] = NULL_VALUE;
  int start = t - WINDOW + 1;
  int longest = min(HISTORY, start);
  if (longest < WINDOW) return;
  now[own] = past.x[start + own];
  weights[own] = past.latest[start + own] == start + own;
  bool has_gaps = __any_sync(WHOLE_WARP, !weights[own]);

  // Each round's cells are read during the round before, which hides the wait for them.
  double ahead[LAGS_A_THREAD + 1];
  auto read_ahead = [&](int shortest) {
#pragma unroll
    for (int i = 0; i <= LAGS_A_THREAD; ++i) {
      int cell = start - shortest - LAGS_A_ROUND + i * WARP + own;
      ahead[i] = cell >= start - longest ? past.x[cell] : NULL_VALUE;  // NaN loses every comparison
    }
  };
  read_ahead(WINDOW);

  double best = UNBOUNDED;
  int match = 0;
  for (int shortest = WINDOW; shortest <= longest; shortest += LAGS_A_ROUND) {
    __syncwarp();
#pragma unroll
    for (int i = 0; i <= LAGS_A_THREAD; ++i) earlier[i * WARP + own] = ahead[i];
    __syncwarp();
    read_ahead(shortest + LAGS_A_ROUND);
    const double* then = earlier + LAGS_A_ROUND - own * LAGS_A_THREAD;
    LagSums sums =
        has_gaps ? compare<WINDOW, true>(now, weights, then, best) : compare<WINDOW, false>(now, weights, then, best);
    // In order of lag, since a later sum must be clearly less to win.
    for (int lane = -1; unsigned closer = __ballot_sync(WHOLE_WARP, own > lane && sums.any_below(best));) {
      lane = __ffs(closer) - 1;
#pragma unroll
      for (int i = 0; i < LAGS_A_THREAD; ++i) {
        double sum = __shfl_sync(WHOLE_WARP, sums.of[i], lane);
        if (sum * TIE < best) {
          best = sum;
          match = shortest + lane * LAGS_A_THREAD + i;
        }
      }
    }
  }
  auto value = [&](i64 cell) { return past.x[cell]; };
  auto weight = [&](i64 cell) { return weights[cell - start]; };
  if (own == 0 && match) follow_match(value, weight, t, match, best, found);
}

// For a whole warp: the means of the windows that a step at `t` reads.
__device__ inline void average_needed(const KeptPast& past, i64 t, int* cells, FoundRow* windows) {
  __shared__ unsigned char needed_rows[WINDOW_COUNT];
  int count = 0;
  for (int row = threadIdx.x; row < WINDOW_ROWS; row += WARP) {
    cells[row] = needed_window(past, t, row);
    unsigned needed = __ballot_sync(WHOLE_WARP, cells[row] >= 0);
    if (cells[row] >= 0) needed_rows[count + __popc(needed & ~(WHOLE_WARP << threadIdx.x))] = row;
    count += __popc(needed);
  }
  __syncwarp();
  for (int at = threadIdx.x; at < count; at += WARP) {
    double* found = windows[needed_rows[at]];
    int u = cells[needed_rows[at]];
    if (past.latest.is_whole(u)) {
      double four[] = {past.x[u - 2], past.x[u - 1], past.x[u], 0};  // so that each cell is read once
      auto next_terms = [&](int lag) {
        for (int i = 3; i > 0; --i) four[i] = four[i - 1];
        four[0] = past.x[u - lag - 3];
        return window_terms(four, WithoutGaps(), 3);
      };
      average_window(next_terms, u, found);
    } else {
      average_window([&](int lag) { return window_terms(past.x, past.latest, u - lag); }, u, found);
    }
    found[FOUND_READING] = past.latest[u] == u ? past.x[u] : NULL_VALUE;
  }
}

// For a whole warp: the items of an array move down by `distance`.
template <class T> __device__ void move_down(T* items, int count, int distance) {
  constexpr int AT_ONCE = 64 / sizeof(T);  // by each thread, which then waits once for them all
  for (int start = 0; start < count - distance; start += AT_ONCE * WARP) {
    int at = start + threadIdx.x;
    T moved[AT_ONCE];
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i) moved[i] = items[min(at + i * WARP + distance, count - 1)];
    __syncwarp();
#pragma unroll
    for (int i = 0; i < AT_ONCE; ++i)
      if (at + i * WARP < count - distance) items[at + i * WARP] = moved[i];
  }
  __syncwarp();
}

// For a whole warp, after `state.cells` has been raised to `cells`.
__device__ inline void advance(DetectorState& state, const double* measures, i64 cells, i64 season) {
  int own = threadIdx.x;
  if (own < MEASURE_COUNT) state.totals[own].add(measures, own);
  move_down(state.scores[0], (QUIET + 1) * REASON_COUNT, REASON_COUNT);
  if (cells % BLOCK) return;
  i64 block = cells / BLOCK;
  if (block > KEPT_BLOCKS) move_down(state.summaries[0], KEPT_BLOCKS * MEASURE_COUNT, MEASURE_COUNT);
  if (own < MEASURE_COUNT) {
    state.summaries[min(block, (i64)KEPT_BLOCKS) - 1][own] = state.totals[own].summary(own);
    state.totals[own] = Totals();
  }
  __syncwarp();
  state.find_limits(block, season);
}

// One warp a series. Much of a step is a chain of dependent loads, which only other series' warps can hide.
// Before compute capability 8.9, some multiprocessors hold only 16 blocks.
extern "C" __global__ void __launch_bounds__(WARP, __CUDA_ARCH__ >= 890 ? 24 : 16)
    step_detector(const Series* series, i64 series_count, const i64* edges, const double* column, const bool* imputed,
                  DetectorState* states, double* rings, u64* all_observed, i64 ring_cells, double threshold,
                  i64 direction, double min_change, double silence, double* out, i64 cells, bool* out_flags,
                  i64* out_is_stale) {
  __shared__ int window_cells[WINDOW_ROWS];
  __shared__ FoundRow windows[WINDOW_COUNT];
  __shared__ double measures[MEASURE_COUNT];
  const Series& s = series[blockIdx.x];
  DetectorState& state = states[s.slot];
  double* ring = rings + s.slot * ring_cells;
  u64* observed = all_observed + s.slot * ring_cells / BLOCK;
  Sensitivity wanted = {threshold >= 0 ? threshold : s.threshold, direction, min_change};
  int own = threadIdx.x;

  i64 start = s.cells - s.rows;
  if (start > 0 && edge(s, edges, start - 1) == state.next_edge) --start;
  if (!state.is_set || edge(s, edges, start) != state.next_edge) {
    if (own == 0) out_is_stale[blockIdx.x] = 1;
    return;
  }

  i64 number = state.cells;
  for (i64 cell = start; cell < s.cells; ++cell, ++number) {
    i64 at = s.cell_at + cell;
    bool is_observed = !imputed[at] && isfinite(column[at]);
    if (own == 0) {
      int place = number % ring_cells;
      ring[place] = is_observed ? column[at] : number ? ring[place ? place - 1 : ring_cells - 1] : NULL_VALUE;
      u64& word = observed[place / BLOCK];
      word = (word & ~(~0ULL << place % BLOCK)) | (u64)is_observed << place % BLOCK;
    }
    __syncwarp();

    i64 oldest = first_kept(number, ring_cells);
    i64 t = number - oldest;
    KeptValues x = {ring, (int)(oldest % ring_cells), (int)ring_cells};
    KeptPast past = {x, {observed, x}, {window_cells, windows}, shifts_of(s, edges), max(s.season, 1LL), cell - t};
    average_needed(past, t, window_cells, windows);
    if (own == 0) {
      windows[1][FOUND_DISTANCE] = state.distance;
      windows[1][FOUND_CHANGE] = state.change;
    }
    match_window(past, t, windows[0]);
    __syncwarp();

    // Every lane works out the same numbers, since looking up a window takes them all.
    int repeats = past.is_repeat(t) ? min(state.repeats + 1, (i64)LONGEST_RUN) : 0;
    for (int which = 0; which < MEASURE_COUNT; ++which) {
      double measure = NULL_VALUE;
      if (is_observed && which != MEASURE_RUN) measure = past.measure(t, which);
      else if (is_observed && state.readings && !repeats) measure = state.repeats;
      if (own == 0) measures[which] = measure;
    }
    __syncwarp();
    float scores[REASON_COUNT] = {};
    double row[4] = {NULL_VALUE, NULL_VALUE, NULL_VALUE, NULL_VALUE};
    auto measure = [&](int which) { return measures[which]; };
    if (state.readings == WARM_UP) score_cell(past, state.limits, t, measure, repeats, wanted, scores, true, row, 1);
    if (silence > 0 && imputed[at]) score_silence(s, edges, state.last_reading_end, cell, silence, scores, row);
    bool is_taken_again = cell == s.cells - 1 && !is_observed && !imputed[at];
    __syncwarp();
    if (own == 0) {
      for (int reason = 0; reason < REASON_COUNT; ++reason) state.scores[QUIET][reason] = scores[reason];
      Flag flag = flag_cell(state.scores, QUIET, wanted.threshold);
      for (int i = 0; i < 4; ++i) out[i * cells + at] = row[i];
      out[4 * cells + at] = flag.reason;
      out_flags[at] = flag.is_set;
    }
    if (own == 0 && !is_taken_again) {
      state.cells = number + 1;
      state.next_edge = edge(s, edges, cell + 1);
      state.distance = windows[0][FOUND_DISTANCE];
      state.change = windows[0][FOUND_CHANGE];
      if (is_observed) {
        state.readings = min(state.readings + 1, (i64)WARM_UP);
        state.repeats = repeats;
        state.last_reading_end = state.next_edge;
      }
    }
    __syncwarp();
    if (!is_taken_again) advance(state, measures, number + 1, past.season);
    __syncwarp();
  }
}
