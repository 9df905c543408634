// From a covariate's column to a dense float32 tensor, a block per series. cpu/covariates.py describes the kernel.

KERNEL(fill_covariate, const i64* edges, const double* column, bool is_future, i64 position, i64 covariates,
       i64 length, i64 ahead, float* out) {
  const Series& s = series[blockIdx.x];
  Shifts shifts = shifts_of(s, edges);
  auto value = [&](i64 row) {
    i64 cells = is_future && row >= length ? s.cells + s.horizon : s.cells;
    i64 cell = s.cells - length + row;
    if (shifts.count && cell >= 0)
      cell = shifts.cell_in_place(cells, cell + shifts.at(s.cells - 1) - shifts.at(cells - 1));
    return cell >= 0 && cell < cells ? column[s.cell_at + cell] : NULL_VALUE;
  };
  double low = UNBOUNDED, high = -UNBOUNDED;
  for (i64 row = threadIdx.x; row < length; row += TILE) {
    low = fmin(low, value(row));
    high = fmax(high, value(row));
  }
  low = Block::reduce(low, Min());
  high = Block::reduce(high, Max());
  double centre = low / 2 + high / 2;
  double unit = high / 2 - low / 2;
  float* target = out + (blockIdx.x * covariates + position) * (length + ahead);
  for (i64 row = threadIdx.x; row < length + ahead; row += TILE) target[row] = (value(row) - centre) / (unit ? unit : 1);
}
