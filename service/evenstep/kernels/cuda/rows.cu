// Copying the returned rows from the grid to the output.

KERNEL(keep_last_rows, const double* numbers, const bool* flags, i64 number_count, i64 flag_count, i64 cells, i64 rows,
       double* out_numbers, bool* out_flags) {
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  i64 row = p.cell - (s.cells - s.rows);
  if (!p.inside || row < 0) return;
  row += s.row_at;
  for (i64 column = 0; column < number_count; ++column)
    out_numbers[column * rows + row] = numbers[column * cells + p.at];
  for (i64 column = 0; column < flag_count; ++column) out_flags[column * rows + row] = flags[column * cells + p.at];
}
