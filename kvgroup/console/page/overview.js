// The overview: what the store holds, how full it is, and group commit at work.
//
// The server keeps no series, so the page scrapes it each second while this screen is open. A token
// that may not read the metrics still gets what `/healthz` tells anyone.

import * as api from "./api.js";
import { MAX_GAP_MS, SPAN_MS, chart } from "./chart.js";
import { h, update } from "./dom.js";
import { bytes, count, duration, latency, rounded } from "./format.js";
import { hasStatus } from "./http.js";
import { poll } from "./live.js";
import { changeRate, parse, rates } from "./metrics.js";
import { errorBox } from "./widgets.js";

/** @type {import("./chart.js").Spec[]} */
const CHARTS = [
  {
    title: "Writes and syncs",
    about: "Per second. The gap is what group commit saves.",
    unit: rounded,
    lines: { writes: "Writes", syncs: "Syncs" },
  },
  {
    title: "Batch size",
    about: "Writes that share one sync.",
    unit: rounded,
    lines: { batch: "Mean" },
  },
  {
    title: "Write latency",
    about: "From a request to its answer.",
    unit: latency,
    lines: { writeMedian: "Median", writeP99: "99th" },
  },
  {
    title: "Sync latency",
    about: "How long a batch waits for the disk.",
    unit: latency,
    lines: { syncMedian: "Median", syncP99: "99th" },
  },
];
/** @type {import("./chart.js").Spec} */
const PUBLIC_CHART = {
  title: "Changes",
  about: "New versions per second.",
  unit: rounded,
  lines: { changes: "Changes" },
};

/** They outlast the screen. @type {import("./chart.js").Sample[]} */
let samples = [];

/** @param {string} title @param {string} figure @param {...import("./dom.js").Child} more */
function tile(title, figure, ...more) {
  return h(
    "section",
    { class: "card tile", "aria-label": title },
    h("h3", {}, title),
    h("b", {}, figure),
    more,
  );
}

/** @param {string} text */
function hint(text) {
  return h("p", { class: "hint" }, text);
}

/** @param {string} title @param {number} used @param {number} budget @param {(n: number) => string} unit
 * @param {string} [about] @param {number} [fullness] how near it is to refusing writes, from 0 to 1 */
function meter(title, used, budget, unit, about = "", fullness = used / budget) {
  const bar = h("progress", {
    value: used,
    max: budget,
    class: fullness > 0.8 && "warn",
    "aria-label": title,
  });
  return tile(title, unit(used), bar, hint(`of ${unit(budget)}${about}`));
}

/** @param {api.Status} status */
function archiveTile({ archive, version }) {
  if (!archive) return tile("Archive", "Off", hint("--archive keeps a copy off this machine"));
  const lag = archive.lag_ms < 1000 ? `${archive.lag_ms} ms` : duration(archive.lag_ms);
  const figure = archive.version === version ? "Up to date" : `${lag} behind`;
  const extent = archive.version === null ? "not reached yet" : `has version ${archive.version}`;
  if (!archive.error) return tile("Archive", figure, hint(extent));
  return tile(
    "Archive",
    "Failing",
    hint(archive.version === version ? extent : `${figure}; ${extent}`),
  );
}

/** @param {api.Status} status @param {import("./metrics.js").Scrape} scrape */
function tiles(status, scrape) {
  const { limits, disk_bytes, disk_capacity_bytes } = status;
  // The files rise and fall with the log, so the data's size in memory is the better guide.
  const diskFullness = status.memory_bytes / (disk_capacity_bytes / 3);
  const level = (/** @type {string} */ name) => scrape.get(`kv_${name}`) ?? 0;
  return [
    tile(
      "Keys",
      count(status.keys),
      hint(`Logs: ${count(status.logs)} · Leases: ${count(status.leases)}`),
    ),
    meter("Memory", status.memory_bytes, limits.max_memory_bytes, bytes),
    meter("Disk", disk_bytes, disk_capacity_bytes, bytes, "; data may fill a third", diskFullness),
    archiveTile(status),
    tile("Version", String(status.version), hint(`history from ${status.oldest_version}`)),
    meter(
      "Writes waiting",
      level("queue_depth"),
      limits.queue,
      count,
      `; ${count(level("shed_writes_total"))} refused`,
    ),
    meter(
      "Connections",
      level("connections"),
      limits.max_connections,
      count,
      `; ${count(level("watchers"))} watching`,
    ),
    tile(
      "Snapshots",
      count(level("snapshots_total")),
      hint(`${count(level("housekeeping_failures_total"))} failures since the start`),
    ),
  ];
}

/** @param {AbortSignal} signal @returns {import("./address.js").Screen} */
export function overviewScreen(signal) {
  const [figures, plots, note] = [
    h("div", { class: "tiles" }),
    h("div", { class: "charts" }),
    h("div"),
  ];
  const errors = errorBox();
  let charts = CHARTS.map(chart);
  let isPublic = false;
  /** @type {{time: number, scrape: import("./metrics.js").Scrape} | undefined} */
  let last;

  /** @param {AbortSignal} signal */
  async function read(signal) {
    if (isPublic) {
      const { keys, last_sequence } = await api.health(signal);
      update(figures, tile("Keys", count(keys)), tile("Version", String(last_sequence)));
      return new Map([["version", last_sequence]]);
    }
    try {
      const [status, scrape] = await Promise.all([
        api.status(signal),
        api.metrics(signal).then(parse),
      ]);
      update(figures, tiles(status, scrape));
      return scrape;
    } catch (error) {
      if (!hasStatus(error, 403)) throw error;
      [isPublic, charts, last] = [true, [chart(PUBLIC_CHART)], undefined];
      update(
        note,
        h(
          "p",
          { class: "notice" },
          "Syncs, latency and budgets need a token with the grant metrics or admin.",
        ),
      );
      return read(signal);
    }
  }

  /** @param {import("./metrics.js").Scrape} [scrape] none leaves a gap in the charts */
  function record(scrape) {
    const time = performance.now();
    if (!scrape) samples.push({ time, rates: {} });
    else if (last && time - last.time < MAX_GAP_MS) {
      const seconds = (time - last.time) / 1000;
      samples.push({ time, rates: (isPublic ? changeRate : rates)(last.scrape, scrape, seconds) });
    }
    last = scrape && { time, scrape };
    samples = samples.filter((it) => it.time >= time - SPAN_MS);
    for (const it of charts) it.show(samples);
    if (plots.firstChild !== charts[0]?.element)
      plots.replaceChildren(...charts.map((it) => it.element));
  }

  poll(1000, signal, errors.report, async (signal) => {
    try {
      record(await read(signal));
    } catch (error) {
      if (!signal.aborted) record();
      throw error;
    }
  });
  return { element: h("div", { class: "page" }, errors.element, note, figures, plots) };
}
