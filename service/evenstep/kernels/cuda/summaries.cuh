// One cell's readings to one number. cpu/summaries.py describes each.

struct Summary { i64 count; double value; };

// Unsigned, as centuries wrap around.
__device__ inline u64 elapsed(i64 from, i64 to) { return (u64)to - (u64)from; }

// The last usable reading before this one, or -1.
template <class Team> __device__ i64 usable_before(const double* values, i64 at) {
  at -= 1 + Team::rank();
  while (at >= 0 && !isfinite(values[at])) at -= Team::size;
  return max(Team::reduce(at, Max()), -1LL);
}

// The first usable reading from this one on, or `stop`.
template <class Team> __device__ i64 usable_from(const double* values, i64 at, i64 stop) {
  at += Team::rank();
  while (at < stop && !isfinite(values[at])) at += Team::size;
  return min(Team::reduce(at, Min()), stop);
}

// A counter's rise since its previous reading. A drop of over a tenth is a reset.
__device__ inline double rise(const double* values, i64 at) {
  i64 before = usable_before<OneThread>(values, at);
  if (before < 0) return 0;
  double previous = values[before];
  return (previous - values[at]) * 10 > fabs(previous) ? values[at] : values[at] - previous;
}

// Neumaier's summation.
struct Total {
  double sum = 0;
  double lost = 0;

  __device__ void add(double term) {
    double summed = sum + term;
    lost += fabs(sum) >= fabs(term) ? (sum - summed) + term : (term - summed) + sum;
    sum = summed;
  }
};

template <class Team> __device__ Summary summarise(const double* values, i64 start, i64 stop, i64 agg) {
  i64 count = 0;
  i64 first = HIGHEST;
  i64 last = -1;
  Total total;
  double low = UNBOUNDED;
  double high = -UNBOUNDED;
  for (i64 at = start + Team::rank(); at < stop; at += Team::size) {
    double value = values[at];
    if (!isfinite(value)) continue;
    ++count;
    first = min(first, at);
    last = at;
    low = fmin(low, value);
    high = fmax(high, value);
    total.add(agg == AGG_INCREASE ? rise(values, at) : value);
  }
  count = Team::reduce(count, Sum());
  if (agg == AGG_COUNT) return {count, (double)count};
  if (count == 0) return {count, NULL_VALUE};
  if (agg == AGG_FIRST) return {count, values[Team::reduce(first, Min())]};
  if (agg == AGG_LAST) return {count, values[Team::reduce(last, Max())]};
  if (agg == AGG_MEDIAN) return {count, quantile<Team>(values + start, stop - start, 0.5)};
  low = Team::reduce(low, Min());
  high = Team::reduce(high, Max());
  if (agg == AGG_MIN || agg == AGG_MAX) return {count, agg == AGG_MIN ? low : high};
  double sum = finite_or_nan(Team::reduce(total.sum + total.lost, Sum()));
  if (agg == AGG_MEAN) return {count, low == high ? low : sum / count};  // equal readings keep their exact value
  return {count, sum};
}

template <class Team>
__device__ Summary time_mean(const i64* times, const double* values, i64 start, i64 stop, i64 opens, i64 closes) {
  i64 count = 0;
  i64 last = -1;
  Total total;
  double duration = 0;
  double low = UNBOUNDED, high = -UNBOUNDED;
  for (i64 at = start + Team::rank(); at < stop; at += Team::size) {
    if (!isfinite(values[at])) continue;
    i64 before = usable_before<OneThread>(values, at);
    double held = before >= 0 ? (double)elapsed(max(times[before], opens), times[at]) : 0;
    if (held > 0) {
      total.add(values[before] * held);
      duration += held;
      low = fmin(low, values[before]);
      high = fmax(high, values[before]);
    }
    ++count;
    last = at;
  }
  count = Team::reduce(count, Sum());
  if (count == 0) return {count, NULL_VALUE};
  last = Team::reduce(last, Max());
  low = Team::reduce(low, Min());
  high = Team::reduce(high, Max());
  double value = values[last];
  if (low >= value && value >= high) return {count, value};  // equal readings keep their exact value
  double sum = Team::reduce(total.sum + total.lost, Sum());
  duration = Team::reduce(duration, Sum());
  double held = (double)elapsed(times[last], closes);
  return {count, finite_or_nan((sum + value * held) / (duration + held))};
}

template <class Team> __device__ Summary circular_mean(const double* values, i64 start, i64 stop) {
  i64 count = 0;
  double east = 0;
  double north = 0;
  double low = UNBOUNDED, high = -UNBOUNDED;
  for (i64 at = start + Team::rank(); at < stop; at += Team::size) {
    if (!isfinite(values[at])) continue;
    double angle = wrap_angle(values[at]);
    ++count;
    // Unlike `sin` and `cos`, these need no stack, which every agg would pay for.
    east += sinpi(angle / 180);
    north += cospi(angle / 180);
    low = fmin(low, angle);
    high = fmax(high, angle);
  }
  count = Team::reduce(count, Sum());
  low = Team::reduce(low, Min());
  high = Team::reduce(high, Max());
  if (low == high) return {count, low};
  east = Team::reduce(east, Sum());
  north = Team::reduce(north, Sum());
  if (sqrt(east * east + north * north) <= OPPOSITE * count) return {count, NULL_VALUE};
  return {count, round_angle(atan2(east, north) / RADIANS_PER_DEGREE)};
}
