// Filling the cells that have no reading, a thread per cell. It follows `aggregate`, as a gap's ends may lie in any
// tile. A thread writes only its own cell, and reads only cells that have readings. Those stay as they are, except
// under FILL_SHARE_RISE, where no thread reads another's cell.

// The nearest observed cell in the series' earlier (direction -1) or later (+1) tiles, or else just off the grid.
__device__ inline i64 seen_beyond(const Series& s, const Seen* seen, int direction) {
  i64 none = direction < 0 ? -1 : s.cells;
  i64 others = direction < 0 ? blockIdx.x - s.tile_at : s.tile_at + s.tiles - 1 - blockIdx.x;
  for (i64 searched = 0; searched < others; searched += TILE) {
    i64 distance = searched + threadIdx.x + 1;
    i64 cell = none;
    if (distance <= others) {
      const Seen& other = seen[blockIdx.x + direction * distance];
      if (other.last >= 0) cell = direction < 0 ? other.last : other.first;
    }
    if (__syncthreads_or(cell != none)) return direction < 0 ? Block::reduce(cell, Max()) : Block::reduce(cell, Min());
  }
  return none;
}

RESIDENT_KERNEL(MOST_RESIDENT, fill_gaps, const Seen* seen, bool from_readings, const double* all_carried,
                const Outside* all_outside, const bool* imputed, i64 agg, i64 fill, bool edges, double* out,
                i64* out_empty_counts) {
  __shared__ unsigned observed[TILE / WARP];  // a bit per cell
  Position p = locate(series, series_count);
  const Series& s = series[p.index];
  if (p.start == 0) {
    i64 empty_count = 0;
    for (i64 tile = threadIdx.x; tile < s.tiles; tile += TILE) empty_count += seen[s.tile_at + tile].empty_count;
    empty_count = Block::reduce(empty_count, Sum());
    if (threadIdx.x == 0) out_empty_counts[p.index] = empty_count;
  }
  const Seen own = seen[blockIdx.x];
  if ((own.empty_count == 0 && fill != FILL_SHARE_RISE) || (fill == FILL_NONE && !edges)) return;

  int warp = threadIdx.x / WARP;
  int lane = threadIdx.x % WARP;
  bool empty = p.inside && imputed[p.at];
  unsigned bits = __ballot_sync(WHOLE_WARP, p.inside && !empty);
  if (lane == 0) observed[warp] = bits;
  i64 before = own.first == p.start && fill != FILL_SHARE_RISE ? -1 : seen_beyond(s, seen, -1);
  i64 after = own.last == p.start + TILE - 1 ? s.cells : seen_beyond(s, seen, +1);
  __syncthreads();
  bool may_end_gap = fill == FILL_SHARE_RISE && p.inside && !empty;
  if (!empty && !may_end_gap) return;

  // For a cell that has a reading, `after` becomes that cell, so both describe the gap that it ends.
  for (int w = 0; w <= warp; ++w)
    if (unsigned earlier = w < warp ? observed[w] : bits & ((1u << lane) - 1))
      before = p.start + w * WARP + WARP - 1 - __clz(earlier);
  for (int w = TILE / WARP - 1; w >= warp; --w)
    if (unsigned later = w > warp ? observed[w] : bits & (WHOLE_WARP << lane))
      after = p.start + w * WARP + __ffs(later) - 1;

  bool has_before = before >= 0;
  bool has_after = after < s.cells;
  Outside outside = from_readings ? all_outside[p.index] : Outside{NULL_VALUE, 0, 0};
  bool has_earlier = !isnan(outside.earlier);
  // A leading gap that is filled from a reading before the grid starts at that reading.
  i64 max_leading_gap = has_earlier ? s.max_gap - (i64)outside.skipped : s.max_gap;
  if (after - before - 1 > (has_before ? s.max_gap : max_leading_gap)) return;

  const double* cells = out + s.cell_at;
  const double* carried = all_carried + s.cell_at;
  if (may_end_gap) {
    if ((has_before || has_earlier) && after - before > 1)
      out[p.at] = finite_or_nan(out[p.at] - carried[after] + carried[after] / (after - before));
  } else if (fill == FILL_ZERO) {
    out[p.at] = 0;
  } else if (has_before && has_after && fill == FILL_LINEAR) {
    out[p.at] = finite_or_nan(cells[before] + (cells[after] - cells[before]) / (after - before) * (p.cell - before));
  } else if (has_before && fill == FILL_FFILL) {
    out[p.at] = cells[before];
  } else if (has_before && has_after && fill == FILL_ARC) {
    out[p.at] = along_arc(cells[before], cells[after], (double)(p.cell - before) / (after - before));
  } else if ((has_before || has_earlier) && has_after && fill == FILL_SHARE_RISE) {
    out[p.at] = finite_or_nan(carried[after] / (after - before));
  } else if ((has_before || has_earlier) &&
             (fill == FILL_HOLD || (fill == FILL_HOLD_BETWEEN && (has_after || outside.has_later != 0)))) {
    double reading = has_before ? carried[before] : outside.earlier;
    out[p.at] = agg == AGG_INCREASE ? 0 : reading;
  } else if (edges && has_before != has_after) {
    out[p.at] = agg == AGG_INCREASE ? 0 : cells[has_before ? before : after];
  }
}
