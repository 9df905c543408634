// What a back-test's forecasts are compared with, a block per series. cpu/backtest.py describes the kernel.

KERNEL(backtest_rows, const double* history, const bool* history_imputed, const double* actual,
       const bool* actual_imputed, bool zero_filled, i64 rows, double* out) {
  const Series& s = series[blockIdx.x];
  auto reading = [&](i64 cell) {
    return zero_filled || !history_imputed[s.cell_at + cell] ? history[s.cell_at + cell] : NULL_VALUE;
  };
  i64 season = s.cells > s.season ? s.season : 1;
  double total = 0;
  i64 count = 0;
  i64 latest = -1;
  for (i64 cell = threadIdx.x; cell < s.cells; cell += TILE) {
    double value = reading(cell);
    if (!isnan(value)) latest = cell;
    double change = cell >= season ? fabs(value - reading(cell - season)) : NULL_VALUE;
    if (!isnan(change)) {
      total += change;
      ++count;
    }
  }
  total = Block::reduce(total, Sum());
  count = Block::reduce(count, Sum());
  latest = Block::reduce(latest, Max());
  for (i64 row = threadIdx.x; row < s.rows; row += TILE) {
    double naive = NULL_VALUE;
    for (i64 cell = s.cells - season + row % season; cell >= 0 && isnan(naive); cell -= season) naive = reading(cell);
    if (isnan(naive) && latest >= 0) naive = reading(latest);
    i64 at = s.cell_at + s.cells + row;
    out[s.row_at + row] = zero_filled || !actual_imputed[at] ? actual[at] : NULL_VALUE;
    out[rows + s.row_at + row] = naive;
    out[2 * rows + s.row_at + row] = count ? finite_or_nan(total / count) : NULL_VALUE;
  }
}
