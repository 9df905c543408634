// How large each of the detector's measures may be in a block. cpu/limits.py explains it.

struct Highest { int count; double first, second; };

enum Field { MEANS, PEAKS, SPANS };

// One field of one measure's summaries, over some blocks.
struct Recent {
  const BlockSummary* blocks;
  int length;
  int which;
  Field field;
  double wild = UNBOUNDED;  // a block with a larger step is left out

  __device__ double operator[](int at) const {
    if (blocks[at][MEASURE_LAST].peak > wild) return NULL_VALUE;
    const MeanAndPeak& own = blocks[at][which];
    return field == PEAKS ? own.peak : field == MEANS ? own.mean : own.peak + own.mean;
  }

  __device__ __noinline__ double median() const {
    double ranked[USUAL_BLOCKS];
    int count = 0;
    for (int at = 0; at < length; ++at)
      if (!isnan((*this)[at])) insert_in_order(ranked, count++, (*this)[at]);
    return count ? (ranked[(count - 1) / 2] + ranked[count / 2]) / 2 : NULL_VALUE;
  }

  __device__ Highest two_highest(int reach) const {
    Highest found = {0, NULL_VALUE, NULL_VALUE};
    int top = 0;
    for (int at = 0; at < length; ++at) {
      double peak = (*this)[at];
      if (isnan(peak)) continue;
      if (found.count++ == 0 || peak > found.first) {
        top = at;
        found.first = peak;
      }
      found.second = fmin(found.second, peak);
    }
    for (int at = 0; at < length; ++at)
      if (abs(at - top) > reach && (*this)[at] > found.second) found.second = (*this)[at];
    return found;
  }
};

// A thread fills each measure's part: all of them `read`, and then, once all have, `settle`.
struct Limits {
  double low, high, least, usual_shift;
  double limit[MEASURE_COUNT];
  double tail_limit[MEASURE_SHAPE];
  double usual_mean[MEASURE_COUNT];
  double usual_peak[MEASURE_SHAPE];
  Highest highest[MEASURE_COUNT];

  __device__ static bool has_enough(int which, int count) {
    return count >= (which == MEASURE_DRIFT ? 8 : which == MEASURE_RUN ? 3 : 2);
  }

  __device__ double cautious_mean(int which) const {
    return usual_mean[which] * (1 + SHORT_HISTORY_BLOCKS / highest[which].count);
  }

  __device__ static double wild_step(const BlockSummary* summaries, i64 block) {
    i64 start = max(block - USUAL_BLOCKS, 0LL);
    double wild = WILD_PEAKS * Recent{summaries + start, (int)(block - start), MEASURE_LAST, PEAKS}.median();
    int count = 0;
    for (i64 at = max(start - 1, 0LL); at < block; ++at) count += summaries[at][MEASURE_LAST].peak > wild;
    return wild > 0 && count <= MOST_WILD_BLOCKS ? wild : UNBOUNDED;
  }

  __device__ void read(const BlockSummary* summaries, i64 block, i64 season, int which) {
    i64 stop = MEASURE_SHAPE <= which && which <= MEASURE_NOISE ? max(block - 1, 0LL) : block;
    i64 start = max(stop - (which == MEASURE_MATCHED || which == MEASURE_SHAPE ? MATCHED_BLOCKS : USUAL_BLOCKS), 0LL);
    double wild = wild_step(summaries, block);
    if (which == MEASURE_SHIFT) usual_shift = Recent{summaries + start, (int)(stop - start), which, PEAKS, wild}.median();
    i64 seasoned = block - 2 - (season + SHIFT_GAP + 2 * WINDOW) / BLOCK;
    if ((which == MEASURE_JUMP || which == MEASURE_SHIFT) && seasoned >= FEWEST_SEASONED)
      start = max(start, stop - seasoned);
    Recent means = {summaries + start, (int)(stop - start), which, MEANS, wild};
    Recent peaks = {summaries + start, (int)(stop - start), which, PEAKS, wild};
    Highest top = highest[which] = peaks.two_highest(which == MEASURE_DRIFT ? 4 : which == MEASURE_SHIFT ? 2 : 1);
    if (which == MEASURE_VALUE) {
      Highest depth = means.two_highest(1);
      double span = Recent{summaries + start, (int)(stop - start), which, SPANS, wild}.median();
      double too_far = WILD_RANGES * fmax(fabs(top.second + depth.second), span);
      low = -(depth.first - depth.second > too_far ? depth.second : depth.first);
      high = top.first - top.second > too_far ? top.second : top.first;
      least = fmax(LEAST_LIMIT * (high - low), ROUNDING * fmax(fabs(low), fabs(high)));
    }
    bool needs_mean = has_enough(which, top.count) && (which <= MEASURE_SHAPE || which == MEASURE_NOISE);
    usual_mean[which] = needs_mean ? means.median() : NULL_VALUE;
    if (which < MEASURE_SHAPE) usual_peak[which] = peaks.median();
  }

  __device__ void settle(int which) {
    Highest top = highest[which];
    limit[which] = NULL_VALUE;
    if (which == MEASURE_VALUE || !has_enough(which, top.count)) return;
    double error = UNBOUNDED;
    for (int predictor = 0; predictor < MEASURE_SHAPE; ++predictor)
      if (!isnan(usual_mean[predictor]))
        error = fmin(error, fmax(usual_mean[predictor], LEAST_ERROR * usual_peak[predictor]));
    double caution = 1 + SHORT_HISTORY_BLOCKS / top.count;
    double peak = fmin(top.first, PEAK_MARGIN * top.second);
    double mean = usual_mean[which];
    double size;
    if (which < MEASURE_SHAPE) {
      double heaviness = mean > 0 ? fmax(usual_peak[which] / mean / NORMAL_TAIL, 1.0) : 1.0;
      double cube = heaviness * heaviness * heaviness;
      double normal = SPIKE_MEANS * mean;
      double tail = fmax(normal, fmin(normal * fmin(cube * cube * heaviness, MOST_TAIL_GAIN), TAIL_PEAKS * top.second));
      size = fmax(tail, SPIKE_PEAKS * peak);
      tail_limit[which] = fmax(tail * caution, least);
    } else if (which == MEASURE_SHAPE) {
      size = fmax(fmax(SHAPE_MEANS * mean, SHAPE_PEAKS * peak), SHAPE_ERRORS * error);
      bool wanders = !isnan(cautious_mean(MEASURE_LAST));
      for (int other = 0; other < MEASURE_SHAPE; ++other) wanders &= !(cautious_mean(other) < cautious_mean(MEASURE_LAST));
      if (wanders) size = fmax(size, SHAPE_SHIFTS * usual_shift);
    } else if (which == MEASURE_NOISE) {
      size = fmax(fmax(NOISE_MEANS * mean, NOISE_PEAKS * peak), error / 2);
    } else if (which == MEASURE_DRIFT) {
      size = fmax(DRIFT_MEANS * error, DRIFT_PEAKS * peak);
    } else if (which == MEASURE_RUN) {
      limit[which] = fmax((double)FEWEST_STUCK, STUCK_PEAKS * fmin(top.first, 2 * top.second + 2) * caution);
      return;
    } else {
      size = fmax((which == MEASURE_JUMP ? JUMP_MEANS : SHIFT_MEANS) * error, SHIFT_PEAKS * peak);
    }
    limit[which] = fmax(size * caution, least);
  }
};
