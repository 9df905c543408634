// How far a forecast may be off. cpu/bands.py explains it.

__device__ inline int common_divisor(int a, int b) {
  while (b) {
    int rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}

// For one thread.
__device__ double past_error(const History& history, const double* values, const TracedState* trace, int best,
                             int lead) {
  int season = history.season;
  const double* row = CANDIDATES + CANDIDATE_FIELDS * best;
  double phi = row[2];
  double of_trend = phi == 1 ? lead : phi * (1 - pow(phi, (double)lead)) / (1 - phi);
  double of_residual = pow(row[4], (double)lead);
  double of_echo = season > 1 ? pow(row[5], (double)((lead + season - 1) / season)) : 0;
  int stride = (history.length - season) / MOST_ORIGINS + 1;
  while (common_divisor(stride, season) > 1) ++stride;
  int back = (season - lead % season) % season;
  Shifts shifts = history.shifts;
  double total = 0;
  i64 total_weight = 0;
  for (int t = history.length - 1 - lead; t > season - 2; t -= stride) {
    if (shifts.count && shifts.at(history.start + t - back) != shifts.at(history.start + t + lead)) continue;
    double error = values[t + lead] - trace[t].level - of_trend * trace[t].trend - of_residual * trace[t].residual;
    error -= trace[t - back].seasonal + of_echo * trace[t - back].echo;
    if (isnan(error)) continue;
    total += (t + lead) * fabs(error) * trace[t].scale;
    total_weight += t + lead;
  }
  return total / max(total_weight, 1LL);
}

// Fills `errors` from the best candidate's trace, and gives how many leads they are for.
__device__ int past_errors(const History& history, const double* values, TracedState* trace, int best, bool in_logs,
                           i64 furthest, double* errors) {
  FOR_SHARE(t, history.length) {
    double below = trace[t].level - trace[history.length - 1].level;
    trace[t].scale = in_logs && below < 0 ? exp(below / 2) : 1;
  }
  __syncthreads();
  int leads = max(1LL, min(furthest, (i64)(history.length - history.season) / 2));
  FOR_SHARE(i, leads) errors[i] = past_error(history, values, trace, best, i + 1);
  __syncthreads();
  if (threadIdx.x == 0)
    for (int i = 1; i < leads; ++i) errors[i] = fmax(errors[i], errors[i - 1]);
  __syncthreads();
  return leads;
}

// For one thread.
__device__ double spread_at(const History& history, const double* errors, int leads, double near, double parameters,
                            i64 lead, double variance) {
  double error = fmax(errors[min(lead, (i64)leads) - 1], near / 4) * sqrt(fmax(1.0, (double)lead / leads));
  double fitted = STARTING_PARAMETERS + min(lead, (i64)history.repeats);
  double optimism = fitted / max(history.repeats, LEAST_REPEATS) + parameters / history.readings;
  error *= PAST_ERROR_SHARE * (1 + optimism);
  return sqrt(error * error + DISAGREEMENT * DISAGREEMENT * variance);
}
