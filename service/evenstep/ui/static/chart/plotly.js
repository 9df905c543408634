// Loads plotly.js, which the service serves from the installed Python package.

let loading;

/** For a moment when the user is waiting anyway. The chart reports a failure. */
export function preloadPlotly() {
  loadPlotly().catch(() => {});
}

export function loadPlotly() {
  loading ??= new Promise((resolve, reject) => {
    const script = document.createElement("script");
    script.src = new URL("../plotly.min.js", import.meta.url);
    script.onload = () => resolve(globalThis.Plotly);
    script.onerror = () => {
      loading = undefined;
      script.remove();
      reject(new Error("the chart library did not load"));
    };
    document.head.append(script);
  });
  return loading;
}
