// One forecast of a series, on the plain or the logarithmic scale. cpu/scale_fit.py explains it.

struct ScaleFit {
  double log_error, near, rise;
  bool has_season, has_long_season;
  i64 covariates;
};

struct Estimate { double centre, spread; };

struct ForecastRow {
  Estimate by_scale[2];  // plain, then logarithmic. In the end the second centre is that scale's part of the first
  double floor;
};
static_assert(sizeof(ForecastRow) == 8 * ROW_FIELDS);

// A series' share of the scratch memory.
struct Workspace {
  double* values;    // on the scale being fitted
  double* profiles;  // a number for each cell, since a season in use is at most half of them
  double* work;      // seven for each cell
  double* rows;      // for `fit_effects`
  double* states;    // for `Smoother`
};

__device__ __noinline__ ScaleFit fit_scale(const History& history, const Regressors& regressors, Workspace space,
                                           bool in_logs, bool is_intermittent, i64 horizon, ForecastRow* out,
                                           int row_count) {
  __shared__ double effects[MOST_REGRESSORS];
  double* values = space.values;
  int length = history.length;
  if (regressors.total) {
    fit_effects(history, regressors, values, space.work, space.rows, effects);
    FOR_SHARE(t, length) values[t] = regressors.with_effects(values[t], effects, -1, t, in_logs);
  }
  if (!is_intermittent) trim_spikes(history, values, space.work);
  double* profile = space.profiles;
  double* long_profile = profile + history.season;
  SeasonParameters seasons = remove_seasons(history, values, profile, long_profile, space.work);
  double parameters = seasons.of_season + seasons.of_long_season;
  for (int j = 0; j < regressors.total; ++j) parameters += effects[j] != 0;

  Slopes slopes = slopes_of(history, values);
  Smoother smoother(history, space.states);
  smoother.smooth(history, values, slopes, nullptr);
  Weighing weighing = weigh(history, smoother, in_logs, is_intermittent);
  bool is_best = threadIdx.x == weighing.best;
  TracedState* trace = (TracedState*)(space.work + length);
  if (is_best) smoother.smooth(history, values, slopes, trace);  // it ends in the same state
  double near = Candidates::reduce(is_best ? smoother.near : 0, Sum());
  double rise = Candidates::reduce(weighing.weight * smoother.trend, Sum()) * history.reach();
  i64 furthest = history.gap + horizon;
  double* errors = space.work;
  int leads = past_errors(history, values, trace, weighing.best, in_logs, furthest, errors);

  i64 skipped = history.gap / history.season;
  if (skipped) smoother.skip_seasons(history.season, skipped);
  i64 first_lead = furthest - row_count + 1;
  for (i64 lead = skipped * history.season + 1; lead <= furthest; ++lead) {
    int phase = history.phase_at(length - 1 + lead, history.season);
    double own = smoother.predict(smoother.seasonal(phase), smoother.echo(phase));
    if (lead < first_lead) continue;
    double mean = Candidates::reduce(weighing.weight * own, Sum());
    double variance = Candidates::reduce(weighing.weight * ((own - mean) * (own - mean)), Sum());
    if (threadIdx.x == 0) out[lead - first_lead].by_scale[in_logs] = {mean, variance};
  }
  __syncthreads();

  FOR_SHARE(row, row_count) {
    i64 lead = first_lead + row;
    i64 t = length - 1 + lead;
    auto [centre, variance] = out[row].by_scale[in_logs];
    double growth = centre - values[length - 1];
    if (in_logs && growth > 0 && near > EXACT && lead > GROWTH_SPANS * length) {
      double compounded = growth * GROWTH_SPANS * length / lead;
      centre = values[length - 1] + compounded + log1p(growth - compounded);
    }
    centre += profile[history.phase_at(t, history.season)];
    centre += long_profile[history.phase_at(t, history.long_season)];
    out[row].by_scale[in_logs] = {regressors.with_effects(centre, effects, 1, t, in_logs),
                                  spread_at(history, errors, leads, near, parameters, lead, variance)};
  }
  i64 covariates = regressors.used(effects);
  __syncthreads();
  return {weighing.log_error, near, rise, seasons.of_season > 0, seasons.of_long_season > 0, covariates};
}
