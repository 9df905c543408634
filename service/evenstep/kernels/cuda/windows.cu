// Features that depend on a cell and those before it.

KERNEL(pointwise, const double* column, i64 kind, double a, double b, double* out) {
  Position p = locate(series, series_count);
  if (!p.inside) return;
  double x = column[p.at];
  if (kind == POINTWISE_LOG1P) {
    x = log1p(x);
  } else if (kind == POINTWISE_SCALE) {
    x = (x - a) / b;
  } else {
    double earlier = p.cell >= (i64)a ? column[p.at - (i64)a] : NULL_VALUE;
    x = kind == POINTWISE_LAG ? earlier : x - earlier;
  }
  out[p.at] = finite_or_nan(x);
}

// Join two parts of a window. NaN in either gives NaN.
__device__ inline double combine(i64 kind, double a, double b) {
  if (kind == ROLLING_MIN) return a < b || isnan(a) ? a : b;
  if (kind == ROLLING_MAX) return a > b || isnan(a) ? a : b;
  return a + b;
}

// A thread per block of one window's length that starts in this tile. cpu/windows.py explains the blocks.
KERNEL(rolling, const double* __restrict__ column, i64 kind, i64 window, double* __restrict__ all_squares,
       double* __restrict__ out) {
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  i64 block = ((p.start + window - 1) / window + threadIdx.x) * window;
  if (block >= min(p.start + TILE, s.cells)) return;
  const double* cells = column + s.cell_at;
  double* results = out + s.cell_at;
  double* squares = all_squares + s.cell_at;
  double pivot = kind == ROLLING_MEAN || kind == ROLLING_STD ? cells[block] : 0;
  i64 end = min(block + window, s.cells);

  double part = cells[block] - pivot;
  double part_squares = 0;
  for (i64 cell = block ? block + window - 1 : end - 1; cell >= block; --cell) {
    if (cell < end) {
      results[cell] = block || cell == window - 1 ? part : NULL_VALUE;
      if (kind == ROLLING_STD) squares[cell] = part_squares;
    }
    if (block && cell > block) {
      double value = cells[cell - window] - pivot;
      part = combine(kind, part, value);
      part_squares += value * value;
    }
  }

  part = cells[block] - pivot;
  part_squares = 0;
  for (i64 cell = block; cell < end; ++cell) {
    double value = cells[cell] - pivot;
    part = combine(kind, part, value);
    part_squares += value * value;
    double result = combine(kind, results[cell], part);
    if (kind == ROLLING_MEAN) {
      result = pivot + result / window;
    } else if (kind == ROLLING_STD) {
      double variance = (squares[cell] + part_squares - result * result / window) / (window - 1);
      result = sqrt(variance < 0 ? 0 : variance);
    }
    results[cell] = finite_or_nan(result);
  }
}

struct Average {
  double mean, weight;

  // Let this average fade, then take in a later one.
  __device__ void extend(double fade, Average later) {
    weight *= fade;
    if (later.weight > 0)
      mean = weight == 0 ? later.mean : mean + (later.mean - mean) * (later.weight / (weight + later.weight));
    else if (!isnan(later.mean))
      mean = later.mean;  // its weight has underflowed, and so has ours
    weight += later.weight;
  }
};

// Each thread averages a stretch of the series, learns what came before it, and passes over its stretch again.
KERNEL(ewm, const double* __restrict__ column, double decay, double* __restrict__ out) {
  __shared__ Average stretches[TILE];
  const Series& s = series[blockIdx.x];
  i64 length = max((s.cells + TILE - 1) / TILE, 16LL);
  i64 start = s.cell_at + threadIdx.x * length;
  i64 stop = min(start + length, s.cell_at + s.cells);
  auto reading = [&](i64 at) { return Average{column[at], isnan(column[at]) ? 0.0 : 1.0}; };

  Average average = {NULL_VALUE, 0};
  for (i64 at = start; at < stop; ++at) average.extend(decay, reading(at));
  stretches[threadIdx.x] = average;
  __syncthreads();
  if (start >= stop) return;

  average = {NULL_VALUE, 0};
  double fade = pow(decay, (double)length);
  for (int earlier = 0; earlier < threadIdx.x; ++earlier) average.extend(fade, stretches[earlier]);
  for (i64 at = start; at < stop; ++at) {
    average.extend(decay, reading(at));
    out[at] = finite_or_nan(average.mean);
  }
}
