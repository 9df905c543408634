// A view's address is the URL's fragment, such as #/streams/plant?id=boiler, so it needs no route under any prefix.

export function readAddress() {
  const [, path, query] = location.hash.match(/^#?([^?]*)\??(.*)$/s);
  return { path: path.split("/").filter(Boolean), query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Entries that are null or undefined are left out. */
export function queryString(query) {
  const text = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null)).toString();
  return text && `?${text.replaceAll("%2C", ",").replaceAll("%3A", ":").replaceAll("%2F", "/")}`;
}

export function addressOf(path, query = {}) {
  return `#/${path}${queryString(query)}`;
}

/** For a change within a view, which adds no entry to the browser's history. */
export function replaceAddress(path, query) {
  history.replaceState(null, "", addressOf(path, query));
}
