// Figures from scrapes of /metrics.

/** The service's own labels hold no quote or backslash, so none is unescaped. */
export function parseScrape(text, time) {
  const samples = new Map();
  for (const [, name, labels = "", value] of text.matchAll(/^evenstep_(\w+)(?:\{(.*)\})? (\S+)$/gm)) {
    const pairs = Array.from(labels.matchAll(/(\w+)="([^"]*)"/g), ([, label, content]) => [label, content]);
    if (!samples.has(name)) samples.set(name, []);
    samples.get(name).push({ labels: Object.fromEntries(pairs), value: Number(value) });
  }
  return { time, samples };
}

/** The sum over the series whose labels pass the test, or null if there is no such metric. */
export function total(scrape, name, test = () => true) {
  const samples = scrape.samples.get(name);
  return samples ? samples.reduce((sum, { labels, value }) => sum + (test(labels) ? value : 0), 0) : null;
}

/** It tells replicas behind one address apart, and a service from its restart. */
export function startTime(scrape) {
  return 1000 * total(scrape, "process_start_time_seconds", ({ role }) => role === "supervisor");
}

export const isFailure = ({ code }) => code === "429" || Number(code) >= 500;

/** Rates and means between two scrapes of one service. A mean of nothing is NaN. */
export function figuresBetween(before, after) {
  const seconds = (after.time - before.time) / 1000;
  const rise = (name, test) => Math.max(total(after, name, test) - total(before, name, test), 0);
  const mean = (name) => rise(`${name}_sum`) / rise(`${name}_count`);
  return {
    requests: rise("requests_total") / seconds,
    failures: rise("requests_total", isFailure) / seconds,
    duration: 1000 * mean("request_duration_seconds"),
    wait: 1000 * mean("queue_wait_seconds"),
    batch: mean("batch_size"),
    busy: Math.min(rise("worker_busy_seconds_total") / seconds, 1),
    memory: total(after, "process_resident_memory_bytes"),
    vram: total(after, "gpu_memory_used_bytes"),
    gpu: total(after, "gpu_utilization_ratio"),
  };
}
