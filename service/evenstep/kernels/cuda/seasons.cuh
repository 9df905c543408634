// Where a cell lies in its season, once clock changes and holidays are counted. cpu/seasons.py describes each method.

struct Shifts {
  const i64* numbers;  // `count` cells, then `count` shifts
  i64 count;

  __device__ i64 at(i64 cell) const {
    i64 passed = first_from(numbers, count, cell + 1);
    return passed ? numbers[count + passed - 1] : 0;
  }

  __device__ i64 next(i64 cell) const {
    i64 passed = first_from(numbers, count, cell + 1);
    return passed < count ? numbers[passed] : -1;
  }

  __device__ i64 cell_in_place(i64 cells, i64 place) const {
    i64 wanted = place + at(cells - 1);
    i64 low = 0, high = cells;
    while (high - low > 1) {
      i64 middle = (low + high) / 2;
      if (middle + at(middle) <= wanted) low = middle;
      else high = middle;
    }
    return low + at(low) == wanted ? low : -1;
  }
};

__device__ inline Shifts shifts_of(const Series& s, const i64* edges) {
  i64 listed = s.step ? 0 : s.cells + s.cells_ahead + 1;
  return {edges + s.edge_at + listed, max(s.edges - listed, 0LL) / 2};
}
