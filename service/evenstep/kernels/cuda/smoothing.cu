// Seasonal exponential smoothing, a block per series and a thread per candidate. cpu/smoothing.py explains it.

using Candidates = Threads<CANDIDATE_COUNT>;

struct Candidate { double alpha, beta, phi, gamma, rho, carry; };
struct State { double level, trend, residual, seasonal, echo; };
struct Errors { double near, far; };
struct Weights { double trend, residual, echo; };
struct ForecastRow { double centre, spread, floor; };

// A candidate's value for each phase. Candidates are interleaved, so that their threads read together.
struct ByPhase {
  double* values;
  __device__ double& operator[](i64 phase) const { return values[phase * CANDIDATE_COUNT]; }
};

struct Fit { i64 start, length, gap, season, readings, repeats; double drift; };

__device__ inline Candidate candidate(int number) {
  const double* row = CANDIDATES + 6 * number;
  return {row[0], row[1], row[2], row[3], row[4], row[5]};
}

// Copy the span to fit into `y`, and survey it.
__device__ Fit prepare_fit(const double* cells, const bool* imputed, i64 count, bool zero_filled, i64 season,
                           double* y) {
  auto usable = [&](i64 t) { return isfinite(cells[t]) && (zero_filled || !imputed[t]); };
  i64 end = 0;
  for (i64 t = count - 1 - threadIdx.x; t >= 0 && !end; t -= CANDIDATE_COUNT) end = usable(t) ? t + 1 : 0;
  end = Candidates::reduce(end, Max());
  i64 start = max(0LL, end - max((i64)FIT_CELLS, FIT_SEASONS * season)) + threadIdx.x;
  while (start < end && !usable(start)) start += CANDIDATE_COUNT;
  start = min(Candidates::reduce(start, Min()), end);
  for (i64 t = start + threadIdx.x; t < end; t += CANDIDATE_COUNT) y[t - start] = usable(t) ? cells[t] : NULL_VALUE;
  __syncthreads();

  i64 length = end - start;
  i64 readings = 0;
  i64 repeats = 0;
  i64 run = 0;
  double rise = 0;
  for (i64 phase = threadIdx.x; phase < min(season, length); phase += CANDIDATE_COUNT) {
    i64 first = -1;
    i64 last = -1;
    for (i64 t = phase; t < length; t += season) {
      if (!isnan(y[t])) {
        ++readings;
        repeats += first >= 0;
        first = first < 0 ? t : first;
        last = t;
      }
    }
    if (last > first) {
      rise += y[last] - y[first];
      run += last - first;
    }
  }
  readings = Candidates::reduce(readings, Sum());
  repeats = Candidates::reduce(repeats, Sum());
  run = Candidates::reduce(run, Sum());
  return {start, length, count - end, season, readings, repeats, Candidates::reduce(rise, Sum()) / max(run, 1LL)};
}

__device__ inline i64 phase_of(const Fit& fit, Shifts shifts, i64 t) {
  i64 phase = (t + shifts.at(fit.start + t) - shifts.at(fit.start)) % fit.season;
  return phase < 0 ? phase + fit.season : phase;
}

__device__ Errors smooth(const double* y, const Fit& fit, Shifts shifts, Candidate c, ByPhase seasonal, ByPhase echo,
                         State* trace) {
  int season = fit.season;
  int span = season > 1 ? season : 8;
  int length = fit.length;
  if (season == 1) {
    c.gamma = 0;
    c.carry = 0;
  }
  for (int phase = 0; phase < season; ++phase) {
    seasonal[phase] = NULL_VALUE;
    echo[phase] = 0;
  }
  double level = 0;
  double trend = c.phi > 0 ? fit.drift : 0;
  double residual = 0;
  double far_level = level;
  double far_trend = trend;
  double far_residual = residual;
  double near = 0;
  double far = 0;
  int scored = 0;
  int seen = 0;
  int phase = 0;
  int lap = 1;
  int due = length % span;
  i64 jump = shifts.next(fit.start) - fit.start;
  for (int t = 0; t < length; ++t) {
    if (t == jump) {
      phase = phase_of(fit, shifts, t);
      jump = shifts.next(fit.start + t) - fit.start;
    }
    if (t == due) {
      far_level = level;
      far_trend = trend;
      far_residual = residual;
      due += span;
    }
    if (lap > 1) {
      trend *= c.phi;
      far_trend *= c.phi;
    }
    level += trend;
    far_level += far_trend;
    residual *= c.rho;
    far_residual *= c.rho;
    double value = y[t];
    double s = seasonal[phase];
    double e = c.carry * echo[phase];
    if (!isnan(value)) {
      if (isnan(s)) {
        s = c.gamma > 0 ? value - level : 0;
      } else {
        double miss = value - s - e - level - residual;
        near += miss * miss;
        far += fabs(value - s - e - far_level - far_residual);
        ++scored;
      }
      double error = value - s - level;
      double gain = fmax(c.alpha, 1.0 / ++seen);
      double rest = (1 - gain) * error;
      double share = c.gamma > 0 ? fmax(c.gamma, 1.0 / lap) : 0;
      level += gain * error;
      trend += c.alpha * c.beta * error;
      residual = rest - e;
      s += share * rest;
      e = (1 - share) * rest;
    }
    seasonal[phase] = s;
    echo[phase] = e;
    if (trace) trace[t] = {level, trend, residual, s, e};
    if (++phase == season) {
      phase = 0;
      ++lap;
    }
  }
  return {sqrt(near / scored), far / scored};
}

__device__ inline Weights weights(const Candidate& c, i64 season, i64 lead) {
  double of_trend = c.phi == 1 ? lead : c.phi * (1 - pow(c.phi, (double)lead)) / (1 - c.phi);
  return {of_trend, pow(c.rho, (double)lead), season > 1 ? pow(c.carry, (double)((lead + season - 1) / season)) : 0};
}

__device__ inline int common_divisor(int a, int b) {
  while (b) {
    int rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

__device__ double backtest(const double* y, const Fit& fit, Shifts shifts, const State* trace, const Candidate& winner,
                           i64 lead) {
  Weights of = weights(winner, fit.season, lead);
  i64 stride = (fit.length - fit.season) / MOST_ORIGINS + 1;
  i64 back = (fit.season - lead % fit.season) % fit.season;
  while (common_divisor(stride, fit.season) > 1) ++stride;
  double total = 0;
  int count = 0;
  for (i64 t = fit.length - 1 - lead; t > fit.season - 2; t -= stride) {
    if (shifts.count && shifts.at(fit.start + t - back) != shifts.at(fit.start + t + lead)) continue;
    double error = y[t + lead] - trace[t].level - of.trend * trace[t].trend - of.residual * trace[t].residual;
    error -= trace[t - back].seasonal + of.echo * trace[t - back].echo;
    if (!isnan(error)) {
      total += fabs(error);
      ++count;
    }
  }
  return total / max(count, 1);
}

KERNEL_OF(CANDIDATE_COUNT, smooth_and_forecast, const i64* edges, const double* column, const bool* imputed,
          bool zero_filled, i64 horizon, i64 longest_season, double* states, double* scratch, ForecastRow* out) {
  const Series& s = series[blockIdx.x];
  double* y = scratch + SCRATCH_PER_CELL * s.cell_at;
  double* spreads = y + s.cells;
  State* trace = (State*)(spreads + s.cells);
  out += s.row_at;
  Fit fit = prepare_fit(column + s.cell_at, imputed + s.cell_at, s.cells, zero_filled, s.season, y);
  if (fit.length < 2 * fit.season || 4 * fit.repeats < fit.readings)
    fit = prepare_fit(column + s.cell_at, imputed + s.cell_at, s.cells, zero_filled, 1, y);
  if (fit.readings == 0) {
    for (i64 row = threadIdx.x; row < s.rows; row += CANDIDATE_COUNT) out[row] = {NULL_VALUE, NULL_VALUE, NULL_VALUE};
    return;
  }
  if (fit.readings < FEWEST_READINGS) {
    double latest = y[fit.length - 1];
    double error = fit.length > 1 ? fabs(latest - y[0]) : fabs(y[0]);
    double floor = fmin(y[0], latest) >= 0 ? 0 : -UNBOUNDED;
    for (i64 row = threadIdx.x; row < s.rows; row += CANDIDATE_COUNT)
      out[row] = {latest, error * sqrt((double)(fit.gap + horizon - s.rows + row + 1)), floor};
    return;
  }
  Shifts shifts = shifts_of(s, edges);
  if (fit.season == 1) shifts.count = 0;
  double base = y[0];
  double low = UNBOUNDED;
  double high = -UNBOUNDED;
  double exact = TIE - 1;
  i64 zeros = 0;
  for (i64 t = threadIdx.x; t < fit.length; t += CANDIDATE_COUNT) {
    low = fmin(low, y[t]);
    high = fmax(high, y[t]);
    zeros += y[t] == 0;
  }
  low = Candidates::reduce(low, Min());
  high = Candidates::reduce(high, Max());
  zeros = Candidates::reduce(zeros, Sum());
  double unit = fmax(high - base, base - low);
  for (i64 t = threadIdx.x; t < fit.length; t += CANDIDATE_COUNT) y[t] = (y[t] - base) / (unit ? unit : 1);
  fit.drift /= unit ? unit : 1;
  __syncthreads();

  // A season in use is at most the longest asked for and at most half its series, so either spacing leaves room.
  states += 2 * CANDIDATE_COUNT * min(blockIdx.x * longest_season, s.cell_at / 2);
  auto seasonal = [&](int number) { return ByPhase{states + number}; };
  auto echo = [&](int number) { return ByPhase{states + fit.season * CANDIDATE_COUNT + number}; };
  Candidate own = candidate(threadIdx.x);
  Errors errors = smooth(y, fit, shifts, own, seasonal(threadIdx.x), echo(threadIdx.x), nullptr);
  if (zero_filled && 2 * zeros > fit.readings) errors.far = errors.near;
  double penalty = own.phi > 0 && errors.near > exact ? 1.025 + 5.0 / fit.repeats : 1;
  double score =
      penalty * sqrt(errors.near < exact ? exact : errors.near) * sqrt(errors.far < exact ? exact : errors.far);
  double least = Candidates::reduce(isnan(score) ? UNBOUNDED : score, Min());
  int chosen = Candidates::reduce(score <= least * TIE ? (int)threadIdx.x : CANDIDATE_COUNT - 1, Min());
  double near = Candidates::reduce(threadIdx.x == chosen ? errors.near : 0, Sum());
  Candidate winner = candidate(chosen);
  if (threadIdx.x == chosen) {
    smooth(y, fit, shifts, winner, seasonal(chosen), echo(chosen), trace);
    for (i64 phase = 1; phase < fit.season; ++phase)
      if (isnan(seasonal(chosen)[phase])) seasonal(chosen)[phase] = seasonal(chosen)[phase - 1];
  }
  __syncthreads();

  i64 reach = max(1LL, min(fit.gap + horizon, (fit.length - fit.season) / 2));
  for (i64 i = threadIdx.x; i < reach; i += CANDIDATE_COUNT)
    spreads[i] = backtest(y, fit, shifts, trace, winner, i + 1);
  __syncthreads();
  if (threadIdx.x == 0) {
    if (!(spreads[0] > exact)) spreads[0] = near;
    for (i64 i = 1; i < reach; ++i) spreads[i] = fmax(spreads[i], spreads[i - 1]);
  }
  __syncthreads();

  double floor = low >= 0 && !(winner.phi > 0 && near <= exact) ? 0 : -UNBOUNDED;
  const State& last = trace[fit.length - 1];
  for (i64 row = threadIdx.x; row < s.rows; row += CANDIDATE_COUNT) {
    i64 lead = fit.gap + horizon - s.rows + row + 1;
    i64 phase = phase_of(fit, shifts, fit.length + lead - 1);
    Weights of = weights(winner, fit.season, lead);
    double change = last.level + of.trend * last.trend + of.residual * last.residual;
    double spread = spreads[min(lead, reach) - 1] * sqrt(fmax(1.0, (double)lead / reach)) * (1 + 2.0 / fit.repeats);
    out[row] = {base + unit * (change + seasonal(chosen)[phase] + of.echo * echo(chosen)[phase]), unit * spread, floor};
  }
}

KERNEL_OF(WARP, forecast_quantile, const ForecastRow* rows, double errors, double* out) {
  const Series& s = series[blockIdx.x];
  for (i64 row = s.row_at + threadIdx.x; row < s.row_at + s.rows; row += WARP) {
    double value = rows[row].centre + errors * rows[row].spread;
    out[row] = isfinite(value) ? fmax(value, rows[row].floor) : NULL_VALUE;
  }
}
