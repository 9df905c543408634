// The value axis. Plotly's own labels for large numbers need inline styles, which the page's policy forbids.

const COMPACT_FROM = 1e5;

export function valueTicks([bottom, top], most) {
  const rough = top / most - bottom / most;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((each) => each * power >= rough) ?? 10);
  const first = Math.ceil(bottom / step);
  const count = Math.min(Math.floor(top / step) - first + 1, 2 * most);
  const tickvals = Array.from({ length: count }, (_, i) => (first + i) * step);

  const size = Math.max(Math.abs(bottom), Math.abs(top));
  const digits = Math.min(Math.ceil(Math.log10(size / step)) + 1, 17) || 1;
  const isExtreme = size >= 1e15 || size < 1e-4;
  const notation = isExtreme ? "scientific" : size >= COMPACT_FROM && digits <= 4 ? "compact" : "standard";
  const { format } = new Intl.NumberFormat("en", { notation, maximumSignificantDigits: Math.max(digits, 1) });
  return { tickvals, ticktext: tickvals.map((value) => (value ? format(value) : "0")) };
}
