// Keeping a view current.

const LEAST_IDLE_SHARE = 5;

/**
 * Calls `load` now and then every `intervalMs` while the page is visible, or less often if it is slow.
 * `onOutcome` hears each error, or null. The function that it gives loads again at once.
 */
export function poll(load, onOutcome, intervalMs, signal) {
  let running;
  let timer;

  function stop() {
    running?.abort();
    clearTimeout(timer);
  }

  async function refresh() {
    stop();
    if (signal.aborted) return;
    running = new AbortController();
    const own = running.signal;
    const began = performance.now();
    let failure = null;
    try {
      await load(own);
    } catch (error) {
      failure = error;
    }
    if (own.aborted) return;
    onOutcome(failure);
    if (failure?.code === "unauthorized") return; // the user has declined to give a key
    const wait = failure ? intervalMs : Math.min(LEAST_IDLE_SHARE * (performance.now() - began), 60_000);
    timer = setTimeout(() => document.hidden || refresh(), Math.max(intervalMs, wait));
  }

  signal.addEventListener("abort", stop);
  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  refresh();
  return refresh;
}
