// The built-in forecaster's kernels, with a block for each series. cpu/forecast.py explains them.

struct ModelCodes { i64 traits, seasons, covariates; };

__device__ void repeat_last(const History& history, bool is_angle, i64 horizon, ForecastRow* out, int row_count) {
  double first = history.values[0], last = history.values[history.length - 1];
  double error = fabs(last - first);
  if (history.readings == 1) error = is_angle ? 90 : fabs(first);
  double floor = fmin(first, last) >= 0 && !is_angle ? 0 : -UNBOUNDED;
  FOR_SHARE(row, row_count)
    out[row] = {{{last, error * sqrt((double)(history.gap + horizon - row_count + row + 1))}, {0, 0}}, floor};
}

__device__ double take_logs(const History& history, double offset, double* logs) {
  double total = 0;
  double total_weight = 0;
  FOR_SHARE(t, history.length) {
    logs[t] = log(history.values[t] + offset);
    if (isnan(history.values[t])) continue;
    total += history.recency(t) * logs[t];
    total_weight += history.recency(t);
  }
  total = Candidates::reduce(total, Sum());
  return total / Candidates::reduce(total_weight, Sum());
}

__device__ inline double log_weight(double advantage, int readings) {
  double excess = copysign(fmax(fabs(advantage) - SCALE_MARGIN, 0.0), advantage);
  double log_odds = excess * SCALE_EVIDENCE * sqrt((double)readings);
  return log_odds > -30 ? 1 / (1 + exp(-log_odds)) : 0;
}

__device__ inline ModelCodes codes_of(const History& history, ScaleFit plain, ScaleFit in_logs, double weight) {
  ScaleFit first = weight < 0.9 ? plain : in_logs;
  ScaleFit second = weight > 0.1 ? in_logs : plain;
  ScaleFit leading = weight > 0.5 ? in_logs : plain;
  i64 traits = (weight < 0.9 ? TRAIT_ADDITIVE : 0) | (weight > 0.1 ? TRAIT_MULTIPLICATIVE : 0);
  if (fabs(leading.rise) > VISIBLE_TREND * leading.near + EXACT)
    traits |= leading.rise > 0 ? TRAIT_RISING : TRAIT_FALLING;
  i64 season = first.has_season || second.has_season ? history.season : 0;
  i64 long_season = first.has_long_season || second.has_long_season ? history.long_season : 0;
  return {traits, season + SEASON_CODE * long_season, first.covariates | second.covariates};
}

__device__ ModelCodes forecast_rows(const History& history, const Regressors& regressors, Workspace space,
                                    bool zero_filled, bool is_angle, i64 horizon, ForecastRow* out, int row_count) {
  const double* values = history.values;
  double low = UNBOUNDED;
  double high = -UNBOUNDED;
  int zeros = 0;
  double mean = 0;
  FOR_SHARE(t, history.length) {
    if (isnan(values[t])) continue;
    low = fmin(low, values[t]);
    high = fmax(high, values[t]);
    zeros += values[t] == 0;
    mean += values[t] / history.readings;
  }
  low = Candidates::reduce(low, Min());
  high = Candidates::reduce(high, Max());
  zeros = Candidates::reduce(zeros, Sum());
  mean = Candidates::reduce(mean, Sum());
  bool is_amount = low >= 0 && !is_angle;
  bool is_intermittent = (zero_filled || is_amount) && 2 * zeros > history.readings;

  double base = values[0];
  double unit = fmax(high - base, base - low);
  FOR_SHARE(t, history.length) space.values[t] = (values[t] - base) / (unit ? unit : 1);
  __syncthreads();
  ScaleFit plain = fit_scale(history, regressors, space, false, is_intermittent, horizon, out, row_count);

  ScaleFit in_logs = plain;
  double weight = 0;
  double offset = zeros ? LOG_OFFSET * mean : 0;
  bool is_exact = plain.near <= EXACT;
  bool suits_logs = is_amount && high - low > LEAST_LOG_RANGE * high && zeros <= MOST_LOG_ZEROS * history.readings;
  if (suits_logs && !is_exact) {
    double mean_log = take_logs(history, offset, space.values);
    in_logs = fit_scale(history, regressors, space, true, is_intermittent, horizon, out, row_count);
    weight = log_weight(plain.log_error + log(unit) - in_logs.log_error - mean_log, history.readings);
  }
  double to_mean = zero_filled || zeros ? 1 + in_logs.near * in_logs.near / 2 : 1;

  bool may_cross_zero = is_exact && plain.rise < -EXACT && history.repeats >= SURE_REPEATS;
  double floor = is_amount && !may_cross_zero ? 0 : -UNBOUNDED;
  double least_spread = unit * fmax(LEAST_SPREAD, pow(CHANCE_FIT, (double)history.repeats));
  FOR_SHARE(row, row_count) {
    Estimate of_plain = out[row].by_scale[0];
    Estimate of_logs = weight ? out[row].by_scale[1] : Estimate{0, 0};
    double log_part = weight ? weight * fmax(exp(of_logs.centre) * to_mean, offset) : 0;
    double centre = base + unit * of_plain.centre;
    centre = (1 - weight) * (centre < floor ? floor : centre) + (log_part - weight * offset);
    double spread = (1 - weight) * unit * of_plain.spread;
    if (unit) spread = fmax(spread, fmax(least_spread, ROUNDING * fabs(centre)) - log_part * of_logs.spread);
    out[row] = {{{centre, spread}, {log_part, of_logs.spread}}, floor};
  }
  if (!unit) return {TRAIT_CONSTANT};
  ModelCodes codes = codes_of(history, plain, in_logs, weight);
  codes.traits |= is_intermittent ? TRAIT_INTERMITTENT : 0;
  return codes;
}

KERNEL_OF(CANDIDATE_COUNT, fit_and_forecast, const i64* edges, const double* column, const bool* imputed,
          bool zero_filled, bool is_angle, const double* covariates, i64 covariate_count, bool has_holidays,
          i64 cell_count, i64 longest_season, double* states, double* scratch, ForecastRow* out, bool explains,
          i64 row_count, double* codes) {
  const Series& s = series[blockIdx.x];
  i64 most_regressors = 2 * covariate_count + (has_holidays ? 1 + MOST_HOLIDAYS : 0);
  i64 rows = most_regressors ? most_regressors + 1 : 0;
  scratch += (SCRATCH_PER_CELL + 2 * rows) * s.cell_at + blockIdx.x * rows * rows;
  // A season in use is at most the longest asked for and at most half its series, so either spacing leaves room.
  states += 2 * CANDIDATE_COUNT * min(blockIdx.x * longest_season, s.cell_at / 2);
  Workspace space = {scratch + s.cells, scratch + 2 * s.cells, scratch + 3 * s.cells,
                     scratch + SCRATCH_PER_CELL * s.cells, states};
  out += s.row_at;

  History history = history_of(s, edges, column + s.cell_at, imputed + s.cell_at, zero_filled, scratch);
  if (is_angle && history.readings && threadIdx.x == 0) unwrap(history.values, history.length);
  __syncthreads();
  ModelCodes model = {TRAIT_REPEATED};
  if (history.readings >= FEWEST_READINGS) {
    Regressors regressors =
        regressors_of(history, covariates + s.cell_at, cell_count, covariate_count, has_holidays, s.horizon);
    model = forecast_rows(history, regressors, space, zero_filled, is_angle, s.horizon, out, s.rows);
  } else if (history.readings) {
    repeat_last(history, is_angle, s.horizon, out, s.rows);
  } else {
    FOR_SHARE(row, s.rows) out[row] = {{{NULL_VALUE, NULL_VALUE}, {NULL_VALUE, NULL_VALUE}}, NULL_VALUE};
  }
  FOR_SHARE(row, explains ? s.rows : 0) {
    codes[s.row_at + row] = history.readings ? model.traits : NULL_VALUE;
    codes[row_count + s.row_at + row] = model.seasons;
    codes[2 * row_count + s.row_at + row] = model.covariates;
  }
}

KERNEL_OF(WARP, forecast_quantile, const ForecastRow* rows, double errors, bool is_angle, double* out) {
  const Series& s = series[blockIdx.x];
  for (i64 row = s.row_at + threadIdx.x; row < s.row_at + s.rows; row += WARP) {
    auto [centre, spread] = rows[row].by_scale[0];
    auto [log_part, log_spread] = rows[row].by_scale[1];
    double x = errors * log_spread;
    double move = errors * spread + log_part * (x + x * x / (1 + sqrt(1 + x * x)));
    double value = finite_or_nan(centre + move);
    if (is_angle) value = round_angle(centre + fmin(fmax(move, -WIDEST_TURN), WIDEST_TURN));
    out[row] = value < rows[row].floor ? rows[row].floor : value;
  }
}
