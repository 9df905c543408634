// What the browser remembers. Services under different prefixes of one host keep theirs apart.

const PREFIX = `evenstep:${location.pathname}:`;
const inMemory = new Map();

export function recall(name) {
  try {
    return inMemory.get(name) ?? sessionStorage.getItem(PREFIX + name) ?? localStorage.getItem(PREFIX + name);
  } catch {
    return null; // the browser allows no storage
  }
}

/** For this tab, or if `lasts` for good. Null forgets it. */
export function remember(name, value, lasts = true) {
  inMemory.set(name, value);
  try {
    for (const storage of [sessionStorage, localStorage]) storage.removeItem(PREFIX + name);
    if (value !== null) (lasts ? localStorage : sessionStorage).setItem(PREFIX + name, value);
  } catch {
    // It is then kept until the page is left.
  }
}
