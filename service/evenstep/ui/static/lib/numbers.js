// Numbers as people read them.

export const NONE = "–";

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const byDigits = new Map();

/** To so many significant digits, though a whole part is never rounded. */
export function number(value, digits = 6) {
  if (value == null || Number.isNaN(value)) return NONE;
  const size = Math.abs(value);
  if (size >= 1e15 || (size < 1e-4 && size > 0)) return Number(value.toPrecision(digits)).toExponential();
  if (size >= 10 ** (digits - 1)) return whole.format(value);
  if (!byDigits.has(digits)) byDigits.set(digits, new Intl.NumberFormat("en", { maximumSignificantDigits: digits }));
  return byDigits.get(digits).format(value);
}

export function score(value) {
  return value == null || value >= 1000 ? number(value, 4) : value.toFixed(2);
}

/** Such as "1 gap" or "1,200 gaps". */
export function count(amount, one, many = `${one}s`) {
  return `${whole.format(amount)} ${amount === 1 ? one : many}`;
}

export function percent(share) {
  if (share == null || !Number.isFinite(share)) return NONE;
  return share > 0 && share < 0.001 ? "<0.1%" : `${number(Math.round(share * 1000) / 10, 3)}%`;
}

export function bytes(size) {
  if (size == null) return NONE;
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 4);
  return `${number(size / 1024 ** power, 3)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["min", 60_000],
  ["s", 1000],
  ["ms", 1],
];

export function duration(ms) {
  if (ms == null || !Number.isFinite(ms)) return NONE;
  const [unit, length] = UNITS.find(([, each]) => ms >= 2 * each || ms === each) ?? UNITS.at(-1);
  return `${number(ms / length, 2)} ${unit}`;
}
