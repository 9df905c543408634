// Exponential smoothing, with a thread for each candidate. cpu/smoothing.py explains it.

struct Slopes { double fitted, overall; };
struct TracedState { double level, trend, residual, seasonal, echo, scale; };

__device__ Slopes slopes_of(const History& history, const double* values) {
  double times = 0;
  double total = 0;
  FOR_SHARE(t, history.length) {
    if (isnan(values[t])) continue;
    times += t;
    total += values[t];
  }
  double middle = Candidates::reduce(times, Sum()) / history.readings;
  double mean = Candidates::reduce(total, Sum()) / history.readings;
  double rise = 0;
  double run = 0;
  double squares = 0;
  FOR_SHARE(t, history.length) {
    if (isnan(values[t])) continue;
    rise += (t - middle) * (values[t] - mean);
    run += (t - middle) * (t - middle);
    squares += (values[t] - mean) * (values[t] - mean);
  }
  rise = Candidates::reduce(rise, Sum());
  run = Candidates::reduce(run, Sum());
  squares = Candidates::reduce(squares, Sum());
  double explained = rise * rise / run;
  double noise = SLOPE_T_SQUARED * fmax(squares - explained, 0.0) / max(history.readings - 3, 1);
  double kept = explained > noise ? 1 - noise / explained : 0;
  return {kept * rise / run, kept * (values[history.length - 1] - values[0]) / (history.length - 1)};
}

// This thread's candidate. Its methods are for that thread alone.
struct Smoother {
  double alpha, beta, phi, gamma, rho, carry, drift;
  double* by_phase;  // candidates are interleaved, so that their threads read together
  double level, trend, residual;
  double near, far;

  __device__ Smoother(const History& history, double* states) : by_phase(states + threadIdx.x) {
    const double* row = CANDIDATES + CANDIDATE_FIELDS * threadIdx.x;
    alpha = row[0];
    beta = row[1];
    phi = row[2];
    gamma = history.season > 1 ? row[3] : 0;
    rho = row[4];
    carry = history.season > 1 ? row[5] : 0;
    drift = row[6];
  }

  __device__ double& seasonal(int phase) const { return by_phase[2LL * CANDIDATE_COUNT * phase]; }
  __device__ double& echo(int phase) const { return by_phase[2LL * CANDIDATE_COUNT * phase + CANDIDATE_COUNT]; }

  __device__ double predict(double change, double& of_last_season) {
    trend *= phi;
    level += trend;
    residual *= rho;
    of_last_season *= carry;
    return level + residual + change + of_last_season;
  }

  __device__ void correct(double& change, double& of_last_season, double value, double least_gain) {
    double error = value - change - level;
    double gain = fmax(alpha, least_gain);
    double rest = (1 - gain) * error;
    level += gain * error;
    trend += alpha * beta * error;
    residual = rest - of_last_season;
    change += gamma * rest;
    of_last_season = (1 - gamma) * rest;
  }

  // From the first cell to the last. Fills `trace`, but for its scales, unless that is null.
  __device__ void smooth(const History& history, const double* values, Slopes slopes, TracedState* trace) {
    int length = history.length;
    int season = history.season;
    int reach = history.reach();
    for (int phase = 0; phase < season; ++phase) {
      seasonal(phase) = 0;
      echo(phase) = 0;
    }
    level = values[0];
    trend = drift * (slopes.fitted + alpha * (slopes.overall - slopes.fitted));
    residual = 0;
    near = 0;
    far = 0;
    if (trace) trace[0] = {level, trend, 0, 0, 0};
    double far_level = 0;
    double far_trend = 0;
    double far_residual = 0;
    double total_weight = 0;
    int restart = 1;
    int seen = 1;
    int phase = 0;
    i64 jump = 1;
    for (int t = 1; t < length; ++t) {
      if (t == jump) {
        phase = history.phase_at(t, season);
        jump = history.shifts.next(history.start + t) - history.start;
      }
      if (t == restart) {
        far_level = level;
        far_trend = trend;
        far_residual = residual;
        restart += (length - t - 1) % reach + 1;
      }
      double value = values[t];
      double change = seasonal(phase);
      double of_last_season = echo(phase);
      double miss = value - predict(change, of_last_season);
      far_trend *= phi;
      far_level += far_trend;
      far_residual *= rho;
      if (!isnan(value)) {
        double weight = history.recency(t);
        total_weight += weight;
        near += weight * (miss * miss);
        far += weight * fabs(value - (far_level + far_residual + change + of_last_season));
        correct(change, of_last_season, value, 1.0 / ++seen);
      }
      seasonal(phase) = change;
      echo(phase) = of_last_season;
      if (trace) trace[t] = {level, trend, residual, change, of_last_season};
      if (++phase == season) phase = 0;
    }
    near = sqrt(near / total_weight);
    far /= total_weight;
  }

  __device__ void skip_seasons(int season, i64 count) {
    double cells = count * season;
    level += trend * (phi == 1 ? cells : phi * (1 - pow(phi, cells)) / (1 - phi));
    trend *= pow(phi, cells);
    residual *= pow(rho, cells);
    double of_echo = pow(carry, (double)count);
    for (int phase = 0; phase < season; ++phase) echo(phase) *= of_echo;
  }
};

struct Weighing {
  double weight;  // of this thread's candidate
  int best;
  double log_error;
};

__device__ Weighing weigh(const History& history, const Smoother& smoother, bool in_logs, bool is_intermittent) {
  double evidence =
      EVIDENCE * pow((double)history.readings, EVIDENCE_POWER) * (is_intermittent ? INTERMITTENT_EVIDENCE : 1);
  double far = is_intermittent ? smoother.near : smoother.far;
  double log_error = (1 - FAR_SHARE) * log(fmax(smoother.near, EXACT)) + FAR_SHARE * log(fmax(far, EXACT));
  double weight = CANDIDATES[CANDIDATE_FIELDS * threadIdx.x + 7 + in_logs] - evidence * log_error;
  weight = exp(weight - Candidates::reduce(weight, Max()));
  int best = Candidates::reduce(weight > 1 - 1e-6 ? (int)threadIdx.x : CANDIDATE_COUNT - 1, Min());
  weight /= Candidates::reduce(weight, Sum());
  return {weight, best, Candidates::reduce(weight * log_error, Sum())};
}
