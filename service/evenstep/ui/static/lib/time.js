// Times in a named zone. An instant is milliseconds since 1970, and a wall time is a clock's reading counted likewise.

export const DAY = 86_400_000;
export const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

const formats = new Map();

function offsetName(time, zone) {
  if (!formats.has(zone))
    formats.set(zone, new Intl.DateTimeFormat("en", { timeZone: zone, timeZoneName: "longOffset" }));
  return formats.get(zone).format(time).split("GMT")[1].replace("−", "-");
}

function offsetAt(time, zone) {
  const name = offsetName(time, zone);
  const [hours = 0, minutes = 0, seconds = 0] = name.slice(1).split(":").map(Number);
  return (name.startsWith("-") ? -1000 : 1000) * (hours * 3600 + minutes * 60 + seconds);
}

export function isKnownZone(zone) {
  try {
    offsetName(0, zone);
    return true;
  } catch {
    return false;
  }
}

export function toWall(time, zone) {
  return time + offsetAt(time, zone);
}

/** No instant if the clocks skipped this time, and two if they repeated it. */
export function fromWall(wall, zone) {
  const offsets = new Set([offsetAt(wall - DAY, zone), offsetAt(wall + DAY, zone)]);
  return [...offsets].map((offset) => wall - offset).filter((time) => toWall(time, zone) === wall);
}

/** Such as "2026-03-02 08:05", with seconds only if it has any. `isDate` leaves out a clock time of 00:00. */
export function timeText(time, zone, isDate = false) {
  const text = new Date(toWall(time, zone)).toISOString().slice(0, -1).replace("T", " ");
  return text.replace(isDate ? /( 00:00)?:00\.000$|\.000$/ : /(:00)?\.000$/, "");
}

/** Such as "UTC" or "UTC+02:00", which tells the two passes of a repeated hour apart. */
export function offsetText(time, zone) {
  return offsetAt(time, zone) ? `UTC${offsetName(time, zone)}` : "UTC";
}

/** Whether the cells of this step are whole days. */
export function isDaily(step) {
  return /^\d*(d|B|w|mo|q|y)$/.test(step ?? "");
}
