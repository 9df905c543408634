// Made-up files, generated here from a fixed seed.

import { DAY } from "../lib/time.js";
import { sourceOf } from "./source.js";

export const EXAMPLES = [
  {
    name: "pumps",
    title: "Pump sensors",
    text: "Twelve pumps over two weeks, with uneven times, gaps and a few faults.",
    action: "Find anomalies",
    pipeline: "anomaly",
    options: { step: "5min", silence: "2h" },
    lines: pumps,
  },
  {
    name: "sales",
    title: "Shop sales",
    text: "Daily sales by store and item, and a plan of prices and promotions.",
    action: "Forecast",
    pipeline: "forecast",
    options: { id_column: "Store,Item", future_columns: "Price,Promo" },
    lines: sales,
  },
  {
    name: "meters",
    title: "Meter export",
    text: "A spreadsheet as it was saved: a title, decimal commas and missing hours.",
    action: "Clean",
    pipeline: "preprocess",
    options: { step: "1h", tz: "Europe/Berlin" },
    lines: meters,
  },
];

export function exampleSource({ name, lines }) {
  const file = new File([`${[...lines(randomNumbers())].join("\n")}\n`], `${name}.csv`);
  return { ...sourceOf(file), example: name, isOnlyHere: true };
}

function randomNumbers() {
  let state = 20_260_302;
  const uniform = () => {
    state = (state * 48_271) % 2_147_483_647;
    return state / 2_147_483_647;
  };
  return { uniform, normal: () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform()) };
}

function* pumps({ uniform, normal }) {
  const faults = {
    3: (cell, value) => value + 1.05 * (cell === 3178) + 0.34 * (cell >= 3790),
    5: (cell, value) => (cell >= 3500 && cell < 3600 ? 4.9 : value),
    6: (cell, value) => value - 0.6 * (cell === 3405),
    8: (cell, value) => value + 0.0012 * Math.max(cell - 3600, 0),
    10: (cell, value) => (cell >= 3300 && cell < 3390 ? null : value),
    11: (cell, value) => value + 0.14 * normal() * (cell >= 3700),
  };
  yield "time,pump,pressure";
  for (let cell = 0; cell < 14 * 288; cell++) {
    for (let pump = 1; pump <= 12; pump++) {
      const angle = (2 * Math.PI * cell) / 288 + pump;
      const usual = 4 + pump / 6 + 0.3 * Math.sin(angle) + 0.1 * Math.sin(2 * angle) + 0.04 * normal();
      const value = faults[pump] ? faults[pump](cell, usual) : usual;
      const time = new Date(Date.UTC(2026, 2, 2) + cell * 300_000 + Math.floor(40 * uniform()) * 1000);
      if (value === null || (cell + 97 * pump) % 610 < 9) continue;
      yield `${time.toISOString().slice(0, 19)}Z,pump-${String(pump).padStart(2, "0")},${value.toFixed(3)}`;
    }
  }
}

function* sales({ uniform, normal }) {
  const byWeekday = [0.85, 0.8, 0.85, 0.95, 1.2, 1.45, 0.9];
  yield "Store,Item,Date,Units,Price,Promo";
  for (const store of ["Leeds", "York", "Hull", "Bath"]) {
    for (const [item, price] of Object.entries({ coffee: 6.5, tea: 3.2, oats: 2.4 })) {
      const level = 60 + 90 * uniform();
      const promotions = Array.from({ length: 60 }, (_, week) => week === 54 || (week < 52 && uniform() < 0.15));
      for (let day = 0; day < 392; day++) {
        const isPromoted = promotions[Math.floor(day / 7)];
        const mean = level * (1 + day / 1500) * byWeekday[day % 7] * (isPromoted ? 1.55 : 1);
        const units = day < 364 && uniform() > 0.015 ? Math.round(mean + Math.sqrt(mean) * normal()) : "";
        const date = new Date(Date.UTC(2025, 2, 3) + day * DAY).toISOString().slice(0, 10);
        yield [store, item, date, units, (price * (isPromoted ? 0.8 : 1)).toFixed(2), isPromoted ? "Y" : "N"].join(",");
      }
    }
  }
}

function* meters({ uniform, normal }) {
  yield* ["Meter export, hall 2", "", "Meter;Day;Clock;Power", ";;;[kW]"];
  for (const [index, meter] of ["north", "south", "office"].entries()) {
    for (let minute = 0; minute < 4 * 1440; minute += 12 + Math.floor(16 * uniform())) {
      const hour = minute / 60;
      if ((hour + 23 * index + 8) % 37 < 4.5 && hour > 5) continue;
      const shift = 1 / (1 + Math.exp(-1.2 * (5 - Math.abs((hour % 24) - 13))));
      const power = (900 + 700 * shift + 45 * normal()) / (1 + index);
      const [, year, month, day, clock] = new Date(Date.UTC(2026, 0, 26, 0, minute))
        .toISOString()
        .match(/(\d+)-(\d+)-(\d+)T(.{5})/);
      const text =
        uniform() < 0.03 ? "n/a" : power.toLocaleString("de", { minimumFractionDigits: 1, maximumFractionDigits: 1 });
      yield `${meter};${day}.${month}.${year};${clock};${text}`;
    }
  }
}
