// Standardising by a whole series' statistics. cpu/scaling.py explains the arithmetic.

struct Moments { double count, low, high, mean, squares; };

struct Scale {
  double low, span, centre, spread;

  __device__ double operator()(double x) const {
    return span > 0 ? finite_or_nan(((x / 2 - low) / span - centre) / spread) : x - x;
  }
};

KERNEL(tile_moments, const double* column, Moments* moments) {
  Position p = locate(series, series_count);
  double half = p.inside ? column[p.at] / 2 : NULL_VALUE;
  bool known = !isnan(half);
  int count = __syncthreads_count(known);
  double low = Block::reduce(known ? half : UNBOUNDED, Min());
  double high = Block::reduce(known ? half : -UNBOUNDED, Max());
  double unit = known && high > low ? (half - low) / (high - low) : 0;
  double total = Block::reduce(unit, Sum());
  double squares = Block::reduce(unit * unit, Sum());
  double mean = total / max(count, 1);
  if (threadIdx.x == 0) moments[blockIdx.x] = {(double)count, low, high, mean, squares - total * mean};
}

KERNEL(merge_moments, const Moments* moments, i64 scaling, Scale* scales) {
  const Series& s = series[blockIdx.x];
  const Moments* tiles = moments + s.tile_at;
  double count = 0;
  double low = UNBOUNDED;
  double high = -UNBOUNDED;
  for (i64 t = threadIdx.x; t < s.tiles; t += TILE) {
    count += tiles[t].count;
    low = fmin(low, tiles[t].low);
    high = fmax(high, tiles[t].high);
  }
  count = Block::reduce(count, Sum());
  low = Block::reduce(low, Min());
  high = Block::reduce(high, Max());

  double span = fmax(high - low, 0.0);
  double centre = 0;
  double spread = 1;
  if (span > 0 && scaling == SCALING_ZSCORE) {
    auto share = [&](const Moments& m) { return (m.high - m.low) / span; };
    auto mean = [&](const Moments& m) { return (m.low - low) / span + m.mean * share(m); };
    for (i64 t = threadIdx.x; t < s.tiles; t += TILE)
      if (tiles[t].count > 0) centre += tiles[t].count / count * mean(tiles[t]);
    centre = Block::reduce(centre, Sum());
    double squares = 0;
    for (i64 t = threadIdx.x; t < s.tiles; t += TILE) {
      const Moments& m = tiles[t];
      if (m.count > 0) squares += m.squares * share(m) * share(m) + m.count * (mean(m) - centre) * (mean(m) - centre);
    }
    spread = sqrt(Block::reduce(squares, Sum()) / (count - 1));
  }
  if (threadIdx.x == 0) scales[blockIdx.x] = {low, span, centre, spread};
}

KERNEL(quartile_scales, const double* column, Scale* scales) {
  const Series& s = series[blockIdx.x];
  auto half = [&](double level) { return quantile<Block>(column + s.cell_at, s.cells, level) / 2; };
  double lower = half(0.25);
  double median = half(0.5);
  double upper = half(0.75);
  if (threadIdx.x == 0) scales[blockIdx.x] = {median, upper - lower, 0, 1};
}

KERNEL(rescale, const double* column, const Scale* scales, double* out) {
  Position p = locate(series, series_count);
  if (p.inside) out[p.at] = scales[p.index](column[p.at]);
}

KERNEL(score_outliers, const double* column, const bool* imputed, const Scale* scales, double* out_scores,
       bool* out_flags) {
  Position p = locate(series, series_count);
  if (!p.inside) return;
  double score = fabs(scales[p.index](column[p.at]));
  out_scores[p.at] = score;
  out_flags[p.at] = score > series[p.index].threshold && !imputed[p.at];
}
