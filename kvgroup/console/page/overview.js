// The overview: what the store holds, how full it is, and group commit at work.

import { chart } from "./chart.js";
import { h, update } from "./dom.js";
import { bytes, count, duration, latency, rounded } from "./format.js";
import { viewRecording } from "./recorder.js";
import { errorBox } from "./widgets.js";

/** @typedef {import("./api.js").Status} Status */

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
    lines: { batch: "Now" },
    figures: batchMeans,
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

/** The batch size of a whole run. @type {NonNullable<import("./chart.js").Spec["figures"]>} */
function batchMeans(samples, scrape) {
  const total = (/** @type {string} */ measure) =>
    samples.reduce((sum, { rates, seconds }) => sum + (rates[measure] ?? 0) * seconds, 0);
  const mean = (writes = 0, syncs = 0) => (syncs > 0 ? writes / syncs : undefined);
  return {
    "This chart": mean(total("writes"), total("syncs")),
    "Since start": mean(scrape?.get("kv_writes_total"), scrape?.get("kv_syncs_total")),
  };
}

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

/** @param {Status} status */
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

/** @param {Status} status @param {import("./metrics.js").Scrape} scrape */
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
  const [allCharts, publicCharts] = [CHARTS.map(chart), [chart(PUBLIC_CHART)]];
  let charts = allCharts;

  /** @type {import("./recorder.js").Viewer["show"]} */
  function show(reading, samples) {
    if (reading && "status" in reading) update(figures, tiles(reading.status, reading.scrape));
    else if (reading) {
      const { keys, last_sequence } = reading.health;
      const limit = "Syncs, latency and budgets need a token with the grant metrics or admin.";
      update(figures, tile("Keys", count(keys)), tile("Version", String(last_sequence)));
      update(note, h("p", { class: "notice" }, limit));
      charts = publicCharts;
    }
    for (const it of charts) it.show(samples, reading?.scrape);
    if (plots.firstChild !== charts[0]?.element)
      plots.replaceChildren(...charts.map((it) => it.element));
  }

  viewRecording({ show, report: errors.report }, signal);
  return { element: h("div", { class: "page" }, errors.element, note, figures, plots) };
}
