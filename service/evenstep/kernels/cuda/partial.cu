// A series' partly covered first and last cell, a warp per series. cpu/partial.py explains each step.
//
// Every thread takes the same path, so that they can share the search for a usable reading. Only one writes.

using OneWarp = Threads<WARP>;

struct HiddenCell { double cell, value; };

constexpr i64 HOUR = 3600000000000LL;

// One series' grid and one column of its readings.
struct Coverage {
  const Series& s;
  const i64* edges;
  const i64* times;
  const double* values;

  __device__ i64 edge_of(i64 cell) const { return edge(s, edges, cell); }

  __device__ i64 usable_beyond(i64 at, int inward) const {
    return inward > 0 ? usable_from<OneWarp>(values, at, s.readings) : usable_before<OneWarp>(values, at);
  }

  __device__ i64 reading_beyond(i64 at, int inward) const {
    at = usable_beyond(at, inward);
    bool on_grid = 0 <= at && at < s.readings && edge_of(0) <= times[at] && times[at] < edge_of(s.cells);
    return on_grid ? at : -1;
  }

  __device__ i64 cell_at(i64 time) const {
    if (s.step) return elapsed(s.first_edge, time) / (u64)s.step;
    return first_from(edges + s.edge_at, s.cells, time + 1) - 1;
  }

  __device__ i64 uncovered_by(i64 cell, i64 time, int inward) const {
    return inward > 0 ? time - edge_of(cell) + 1 : edge_of(cell + 1) - time;
  }

  __device__ bool misses_readings(i64 at, int inward, i64 uncovered, i64 usual) const {
    i64 gaps[COMPARED_GAPS];
    int count = 0;
    i64 shortest = 0;
    i64 longest = 0;
    while (count < COMPARED_GAPS) {
      i64 time = times[at];
      at = reading_beyond(first_from(times, s.readings, time + (inward > 0)), inward);
      if (at < 0) break;
      i64 gap = llabs((i64)elapsed(time, times[at]));
      gaps[count++] = gap;
      if (cell_at(times[at]) == cell_at(time)) {
        shortest = shortest ? min(shortest, gap) : gap;
        longest = max(longest, gap);
      }
    }
    i64 bound = min(uncovered, 2 * (uncovered - usual - (longest - shortest)));
    int shorter = 0;
    for (int i = 0; i < count; ++i) shorter += gaps[i] < bound;
    return longest > 0 && 2 * shorter > count;
  }

  __device__ i64 partial_cell(i64 agg, bool zero_filled, int inward) const {
    int fewest_others = inward > 0 ? 2 : 1;
    if (s.cells <= fewest_others) return -1;
    i64 cell = inward > 0 ? 0 : s.cells - 1;
    i64 width = edge_of(cell + 1) - edge_of(cell);
    if (agg != AGG_SUM && agg != AGG_COUNT && agg != AGG_INCREASE && width < CYCLIC_CELL_HOURS * HOUR) return -1;
    i64 outermost = usable_beyond(inward > 0 ? 0 : s.readings, inward);
    bool has_readings = 0 <= outermost && outermost < s.readings;
    bool lacks_rise = agg == AGG_INCREASE && inward > 0;

    i64 bound = inward > 0 ? s.start : s.end;
    if (zero_filled && bound != NO_BOUND && !lacks_rise) {
      if (inward > 0 && !(has_readings && times[outermost] < bound))
        return bound - edge_of(0) > width / UNCOVERED_PARTS ? cell : -1;
      if (inward < 0 && !(has_readings && times[outermost] >= bound))
        return edge_of(s.cells) - bound > width / UNCOVERED_PARTS ? cell : -1;
    }

    i64 at = has_readings ? reading_beyond(outermost + (inward < 0), inward) : -1;
    if (at < 0) return -1;
    cell = cell_at(times[at]);
    i64 uncovered = uncovered_by(cell, times[at], inward);
    i64 usual = 0;
    int others = 0;
    i64 other = cell;
    while (others < COMPARED_CELLS && (usual < uncovered || others < fewest_others)) {
      i64 boundary = first_from(times, s.readings, edge_of(other + (inward > 0)));
      i64 reading = reading_beyond(boundary, inward);
      if (reading < 0) break;
      other = cell_at(times[reading]);
      usual = max(usual, uncovered_by(other, times[reading], inward));
      ++others;
    }
    if (others < fewest_others) return -1;
    return lacks_rise || (usual < uncovered && misses_readings(at, inward, uncovered, usual)) ? cell : -1;
  }
};

KERNEL_OF(WARP, hide_partial_cells, const i64* edges, const i64* all_times, const double* all_values, i64 agg,
          bool zero_filled, bool first_too, double* column, HiddenCell* out_hidden) {
  const Series& s = series[blockIdx.x];
  Coverage coverage = {s, edges, all_times + s.reading_at, all_values + s.reading_at};
  for (int end = 0; end < 2; ++end) {
    i64 cell = end || first_too ? coverage.partial_cell(agg, zero_filled, 1 - 2 * end) : -1;
    if (threadIdx.x == 0) {
      HiddenCell& hidden = out_hidden[2 * blockIdx.x + end];
      hidden.cell = cell;
      if (cell >= 0) {
        hidden.value = column[s.cell_at + cell];
        column[s.cell_at + cell] = NULL_VALUE;
      }
    }
  }
}

KERNEL_OF(WARP, restore_partial_cells, const HiddenCell* all_hidden, double* column) {
  if (threadIdx.x) return;
  for (int end = 1; end >= 0; --end) {
    HiddenCell hidden = all_hidden[2 * blockIdx.x + end];
    if (hidden.cell >= 0) column[series[blockIdx.x].cell_at + (i64)hidden.cell] = hidden.value;
  }
}
