// The effects of covariates and holidays. cpu/regression.py explains them.

struct CovariateScale { double low, extent, mean, last; };

struct Regressors {
  const double* columns;  // from t = 0
  i64 stride;
  int length, covariates, main, total;
  const CovariateScale* scales;
  const double* kinds;

  __device__ double at(int j, i64 t, bool in_logs) const {
    bool is_main = j < main;
    int k = is_main ? j : j - main;
    if (k >= covariates) {
      double share = columns[covariates * stride + t];
      return share > 0 && (is_main || columns[(covariates + 1) * stride + t] == kinds[k - covariates]) ? share : 0;
    }
    CovariateScale scale = scales[k];
    if (isnan(scale.mean)) return 0;
    double value = columns[k * stride + t];
    if (isnan(value) && t >= length) value = scale.last;
    double share = isnan(value) ? scale.mean : (value - scale.low) / scale.extent;
    if (in_logs) share = fmin(fmax(share, -1.0), 2.0);
    double seen = fmin(fmax(share, 0.0), 1.0) - scale.mean;
    return is_main ? share - scale.mean : seen * (2 * (share - scale.mean) - seen);
  }

  __device__ double with_effects(double value, const double* effects, double sign, i64 t, bool in_logs) const {
    for (int j = 0; j < total; ++j)
      if (effects[j]) value += sign * effects[j] * at(j, t, in_logs);
    return value;
  }

  __device__ i64 used(const double* effects) const {
    i64 bits = 0;
    for (int j = 0; j < total; ++j)
      if (effects[j]) bits |= 1LL << min(j < main ? j : j - main, covariates);
    return bits;
  }
};

// For one thread.
__device__ CovariateScale scale_of(const History& history, const double* column, i64 count) {
  double low = UNBOUNDED;
  double high = -UNBOUNDED;
  for (int t = 0; t < history.length; ++t) {
    if (isnan(history.values[t])) continue;
    low = fmin(low, column[t]);
    high = fmax(high, column[t]);
  }
  double total = 0;
  int known = 0;
  for (int t = 0; t < history.length; ++t) {
    if (isnan(column[t]) || isnan(history.values[t])) continue;
    total += (column[t] - low) / (high - low);
    ++known;
  }
  while (count > 1 && isnan(column[count - 1])) --count;
  return {low, high - low, total / known, column[count - 1]};
}

__device__ Regressors regressors_of(const History& history, const double* columns, i64 stride, int covariates,
                                    bool has_holidays, i64 horizon) {
  __shared__ CovariateScale scales[MOST_COVARIATES];
  __shared__ double kinds[MOST_HOLIDAYS];
  columns += history.start;
  FOR_SHARE(k, covariates) scales[k] = scale_of(history, columns + k * stride, history.length + history.gap + horizon);
  int found = 0;
  if (has_holidays && threadIdx.x == CANDIDATE_COUNT - 1) {
    for (int t = history.length - 1; t >= 0 && found < MOST_HOLIDAYS; --t) {
      double kind = columns[(covariates + 1) * stride + t];
      bool is_new = kind > 0;
      for (int known = 0; is_new && known < found; ++known) is_new = kinds[known] != kind;
      if (is_new) kinds[found++] = kind;
    }
  }
  found = Candidates::reduce(found, Sum());
  int main = covariates + has_holidays;
  return {columns, stride, history.length, covariates, main, main + covariates + found, scales, kinds};
}

// For one thread.
__device__ double whiten(const double* values, int length, double gain, double* out) {
  double level = values[0];
  int seen = 0;
  double last = 0;
  double products = 0;
  double squares = 0;
  for (int t = 0; t < length; ++t) {
    double error = values[t] - level;
    bool is_gap = isnan(values[t]);
    out[t] = is_gap ? 0 : error;
    if (is_gap) continue;
    level += fmax(gain, 1.0 / ++seen) * error;
    products += last * error;
    squares += error * error;
    last = error;
  }
  return squares > 0 ? fmin(fmax(products / squares, 0.0), 0.95) : 0;
}

// For one thread.
__device__ double select_effects(double* matrix, const double* correlations, int main, int target, int freedom,
                                 double* effects) {
  __shared__ double least[MOST_REGRESSORS];
  __shared__ double inflations[MOST_REGRESSORS];
  __shared__ int order[MOST_REGRESSORS];
  auto products = [&](int i, int j) -> double& { return matrix[i * (target + 1) + j]; };
  auto explained_by = [&](int j) { return products(j, target) * products(j, target) / products(j, j); };
  double rounding = 1e-12 * products(target, target) + EXACT * EXACT * freedom;
  for (int j = 0; j < target; ++j) {
    least[j] = COLLINEAR * fmax(products(j, j), 1.0);
    inflations[j] = (1 + correlations[j] * correlations[target]) / (1 - correlations[j] * correlations[target]);
    effects[j] = 0;
  }
  int count = 0;
  while (3 * (count + 1) <= freedom) {
    int best = -1;
    double most = rounding;
    for (int j = 0; j < target; ++j) {
      if (!(products(j, j) > least[j])) continue;
      double merit = explained_by(j) / inflations[j] / (j < main ? 1 : 2);
      double left = (products(target, target) - explained_by(j)) / (freedom - count - 1);
      if (merit > most * (1 + 1e-6) && merit > LEAST_T_SQUARED * left) {
        best = j;
        most = merit;
      }
    }
    if (best < 0) break;
    least[best] = UNBOUNDED;
    order[count++] = best;
    for (int i = 0; i <= target; ++i) {
      if (i < target && !(least[i] < UNBOUNDED)) continue;
      double factor = products(i, best) / products(best, best);
      for (int j = 0; j <= target; ++j) products(i, j) -= factor * products(best, j);
    }
  }
  double squares = fmax(products(target, target), 0.0);
  for (int step = count - 1; step >= 0; --step) {
    int j = order[step];
    double t_squared = explained_by(j) / inflations[j] * (freedom - count) / squares;
    double total = products(j, target) * (1 - 1 / t_squared);
    for (int later = step + 1; later < count; ++later) total -= products(j, order[later]) * effects[order[later]];
    effects[j] = total / products(j, j);
  }
  return fmax(squares, rounding) * exp(LEAST_T_SQUARED * count / max(freedom, 1));
}

// `work` has room for a number a cell. `rows` has room for two for each regressor and the target, and their products.
__device__ __noinline__ void fit_effects(const History& history, const Regressors& regressors, const double* values,
                                         double* work, double* rows, double* effects) {
  __shared__ double correlations[MOST_REGRESSORS + 1];
  __shared__ double trial[MOST_REGRESSORS];
  int total = regressors.total;
  i64 length = history.length;
  int season = history.season;
  if (history.has_nested_seasons() && history.readings >= FIT_LONG_SEASONS * history.long_season)
    season = history.long_season;
  int freedom = history.repeats - (season - history.season) - 1;
  FOR_SHARE(j, total) effects[j] = 0;
  for (int j = 0; j <= total; ++j) {
    double* row = rows + j * length;
    FOR_SHARE(t, length) row[t] = j < total ? 0 * values[t] + regressors.at(j, t, false) : values[t];
    __syncthreads();
    detrend(history, row, season, work, work + season, row);
  }

  double* whitened = rows + (total + 1) * length;
  double* products = whitened + (total + 1) * length;
  double least = UNBOUNDED;
  double gain = fmin(4.0 / history.reach(), 1.0);
  for (int round = 0; round < WHITENINGS; ++round, gain /= 4) {
    FOR_SHARE(j, total + 1) correlations[j] = whiten(rows + j * length, length, gain, whitened + j * length);
    __syncthreads();
    FOR_SHARE(pair, (total + 1) * (total + 1)) {
      const double* first = whitened + pair / (total + 1) * length;
      const double* second = whitened + pair % (total + 1) * length;
      double sum = 0;
      for (int t = 0; t < length; ++t) sum += first[t] * second[t];
      products[pair] = sum;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
      double error = select_effects(products, correlations, regressors.main, total, freedom, trial);
      if (error * (1 + 1e-6) < least) {
        least = error;
        for (int j = 0; j < total; ++j) effects[j] = trial[j];
      }
    }
    __syncthreads();
  }
}
