// Between the ragged grid and dense float32 tensors. cpu/tensors.py describes each kernel.

KERNEL(fill_window, const double* column, i64 position, i64 inputs, i64 window, double missing, float* out,
       i64* out_first_null) {
  const Series& s = series[blockIdx.x];
  bool any_null = false;
  for (i64 row = threadIdx.x; row < window; row += TILE) {
    i64 cell = s.cells - window + row;
    float value = cell >= 0 ? column[s.cell_at + cell] : NULL_VALUE;
    any_null |= !isfinite(value);
    out[(blockIdx.x * window + row) * inputs + position] = isfinite(value) ? value : missing;
  }
  any_null = __syncthreads_or(any_null);
  if (threadIdx.x == 0 && !(position && out_first_null[blockIdx.x]))
    out_first_null[blockIdx.x] = (position + 1) * any_null;
}

KERNEL(fill_history, const double* column, i64 position, i64 inputs, i64 window, float* out, i64* out_starts,
       i64* out_cells) {
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  i64 dropped = s.cells - s.rows;
  if (!p.inside || p.cell < dropped - (window - 1)) return;
  i64 row = s.row_at + p.cell - dropped;
  i64 window_start = row + p.index * (window - 1);
  out[(window_start + window - 1) * inputs + position] = column[p.at];
  if (p.cell >= dropped) {
    out_starts[row] = window_start;
    out_cells[row] = p.at;
  }
}

struct ContextScale { double centre, unit; };

KERNEL(fill_context, const i64* edges, const double* column, const bool* imputed, bool zero_filled, i64 length,
       float* out, ContextScale* out_scales) {
  const Series& s = series[blockIdx.x];
  Shifts shifts = shifts_of(s, edges);
  auto reading = [&](i64 row) {
    i64 cell = s.cells - length + row;
    if (cell >= 0 && shifts.count) cell = shifts.cell_in_place(s.cells, cell);
    return cell >= 0 && (zero_filled || !imputed[s.cell_at + cell]) ? column[s.cell_at + cell] : NULL_VALUE;
  };
  double low = UNBOUNDED, high = -UNBOUNDED;
  for (i64 row = threadIdx.x; row < length; row += TILE) {
    double value = reading(row);
    low = fmin(low, value);
    high = fmax(high, value);
  }
  low = Block::reduce(low, Min());
  high = Block::reduce(high, Max());
  double centre = low / 2 + high / 2;  // NaN if there is no reading
  double unit = high / 2 - low / 2;
  for (i64 row = threadIdx.x; row < length; row += TILE)
    out[blockIdx.x * length + row] = (reading(row) - centre) / (unit ? unit : 1);
  if (threadIdx.x == 0) out_scales[blockIdx.x] = {centre, unit};
}

KERNEL(place_rows, const i64* edges, const float* tensor, i64 length, i64 horizon, i64 outputs, bool from_context,
       const ContextScale* scales, i64 rows, double* out) {
  const Series& s = series[blockIdx.x];
  ContextScale scale = from_context ? scales[blockIdx.x] : ContextScale{0, 1};
  Shifts shifts = shifts_of(s, edges);
  for (i64 i = threadIdx.x; i < s.rows * outputs; i += TILE) {
    i64 row = i / outputs;
    i64 output = i % outputs;
    i64 place = (from_context ? s.horizon : horizon) - s.rows + row;
    if (from_context && shifts.count) {
      place += shifts.at(s.cells + place) - shifts.at(s.cells - 1);
      place = min(max(place, 0LL), length - 1);
    }
    double value = finite_or_nan(scale.centre + scale.unit * tensor[(blockIdx.x * length + place) * outputs + output]);
    out[output * rows + s.row_at + row] = from_context && scale.centre >= scale.unit && value < 0 ? 0 : value;
  }
}
