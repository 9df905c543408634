// A season's profile. cpu/profiles.py explains it. `work` has room for five numbers a cell.

template <class T> __device__ inline void exchange(T& a, T& b) {
  T was = a;
  a = b;
  b = was;
}

// `times` has room for a season.
__device__ void detrend(const History& history, const double* values, int season, double* means, double* times,
                        double* rest) {
  double rise = 0;
  double run = 0;
  FOR_SHARE(phase, season) {
    double count = 0;
    double time = 0;
    double mean = 0;
    history.for_phase(phase, season, [&](int t) {
      if (isnan(values[t])) return;
      ++count;
      time += t;
      mean += values[t];
    });
    time /= count;
    mean /= count;
    history.for_phase(phase, season, [&](int t) {
      if (isnan(values[t])) return;
      rise += (t - time) * (values[t] - mean);
      run += (t - time) * (t - time);
    });
    times[phase] = time;
    means[phase] = mean;
  }
  rise = Candidates::reduce(rise, Sum());
  run = Candidates::reduce(run, Sum());
  double slope = run > 0 ? rise / run : 0;
  FOR_SHARE(phase, season) means[phase] -= slope * times[phase];
  __syncthreads();
  FOR_SHARE(t, history.length) rest[t] = values[t] - means[history.phase_at(t, season)] - slope * t;
  __syncthreads();
}

__device__ void remove_moving_mean(double* rest, int length, int half_width, double* work) {
  double* sums = work;
  double* counts = work + length + 1;
  if (threadIdx.x == 0) {
    double total = 0;
    int count = 0;
    for (int t = 0; t <= length; ++t) {
      sums[t] = total;
      counts[t] = count;
      if (t == length || isnan(rest[t])) continue;
      total += rest[t];
      ++count;
    }
  }
  __syncthreads();
  FOR_SHARE(t, length) {
    int start = max(t - half_width, 0), stop = min(t + half_width + 1, length);
    rest[t] -= (sums[stop] - sums[start]) / (counts[stop] - counts[start]);
  }
  __syncthreads();
}

__device__ double move_means(const History& history, double* rest, int season, double* profile) {
  double variance = 0;
  int seen = 0;
  int readings = 0;
  FOR_SHARE(phase, season) {
    double total = 0;
    double weights = 0;
    double squares = 0;
    history.for_phase(phase, season, [&](int t) {
      if (isnan(rest[t])) return;
      double weight = t + 1.0;
      total += weight * rest[t];
      weights += weight;
      squares += weight * weight;
      ++readings;
    });
    if (weights) {
      total /= weights;
      profile[phase] += total;
      variance += squares / (weights * weights);
      ++seen;
    }
    history.for_phase(phase, season, [&](int t) { rest[t] = isnan(rest[t]) ? 0 : rest[t] - total; });
  }
  seen = Candidates::reduce(seen, Sum());
  readings = Candidates::reduce(readings, Sum());
  return Candidates::reduce(variance, Sum()) / seen / max(readings - seen, 1);
}

__device__ double blur(const double* values, int count, int width, double* blurred) {
  double removed = 0;
  FOR_SHARE(i, count) {
    int before = i >= width ? i - width : i - width + count;
    int after = i + width < count ? i + width : i + width - count;
    blurred[i] = width ? 0.5 * values[i] + 0.25 * (values[before] + values[after]) : 0;
    removed += (values[i] - blurred[i]) * (values[i] - blurred[i]);
  }
  return Candidates::reduce(removed, Sum());
}

__device__ double shrink(double* profile, int season, double* rest, int length, double variance, bool is_nested,
                         double* work) {
  double* smooth = work;
  double* smoother = smooth + season;
  double* blurred_rest = smoother + season;
  FOR_SHARE(phase, season) {
    smooth[phase] = profile[phase];
    profile[phase] = 0;
  }
  __syncthreads();
  double parameters = 0;
  double evidence = 0;
  for (int width = 1;; width *= 2) {
    bool is_last = 4 * width >= season;
    double signal = blur(smooth, season, is_last ? 0 : width, smoother) / season;
    double noise = blur(rest, length, is_last ? 0 : width, blurred_rest) * variance;
    double freedom = is_last ? (double)season / width - 1 : season / (2.0 * width);
    if (signal > EXACT * EXACT) {
      double ratio = signal / fmax(noise, EXACT * EXACT * EXACT * EXACT);
      evidence += ratio > 1 ? freedom * (ratio - 1 - log(ratio)) : 0;
      double kept = is_nested ? ratio / (ratio + 1) : fmax(1 - (1 + 0.5 / sqrt(freedom)) / ratio, 0.0);
      parameters += kept * freedom;
      FOR_SHARE(phase, season) profile[phase] += kept * (smooth[phase] - smoother[phase]);
    }
    if (is_last) break;
    exchange(smooth, smoother);
    exchange(rest, blurred_rest);
  }
  if (evidence < (is_nested ? LEAST_NESTED_EVIDENCE : LEAST_SEASON_EVIDENCE)) {
    FOR_SHARE(phase, season) profile[phase] = 0;
    parameters = 0;
  }
  __syncthreads();
  return parameters;
}

__device__ __noinline__ double refit(const History& history, double* values, int season, double* profile,
                                     bool is_nested, double* work) {
  if (season == 1) return 0;
  int length = history.length;
  double* rest = work;
  work += length;
  FOR_SHARE(t, length) values[t] += profile[history.phase_at(t, season)];
  __syncthreads();
  detrend(history, values, season, profile, work, rest);
  remove_moving_mean(rest, length, season / 2, work);
  double variance = move_means(history, rest, season, profile);
  double total = 0;
  if (threadIdx.x == 0) {
    for (int phase = 0; phase < season; ++phase) {
      if (phase && isnan(profile[phase])) profile[phase] = profile[phase - 1];
      total += profile[phase];
    }
  }
  total = Candidates::reduce(total, Sum());
  FOR_SHARE(phase, season) profile[phase] -= total / season;
  double parameters = shrink(profile, season, rest, length, variance, is_nested, work);
  FOR_SHARE(t, length) values[t] -= profile[history.phase_at(t, season)];
  __syncthreads();
  return parameters;
}

struct SeasonParameters { double of_season, of_long_season; };

__device__ SeasonParameters remove_seasons(const History& history, double* values, double* profile,
                                           double* long_profile, double* work) {
  FOR_SHARE(phase, history.season) profile[phase] = 0;
  FOR_SHARE(phase, history.long_season) long_profile[phase] = 0;
  __syncthreads();
  bool is_nested = history.has_nested_seasons();
  int rounds = is_nested || min(history.season, history.long_season) == 1 ? 1 : BACKFITS;
  SeasonParameters parameters;
  for (int round = 0; round < rounds; ++round) {
    parameters.of_season = refit(history, values, history.season, profile, false, work);
    parameters.of_long_season = refit(history, values, history.long_season, long_profile, is_nested, work);
  }
  return parameters;
}
