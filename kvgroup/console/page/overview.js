// The overview: what the store holds, how full it is, and group commit at work.

import { chart } from "./chart.js";
import { h, update } from "./dom.js";
import { bytes, count, duration, latency, rounded } from "./format.js";
import { requestsByToken } from "./metrics.js";
import { viewRecording } from "./recorder.js";
import { clock, errorBox, name, sentence, table, titled } from "./widgets.js";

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

/** @param {...import("./dom.js").Child} text */
function hint(...text) {
  return h("p", { class: "hint" }, text);
}

/** @param {number} ms */
function lagText(ms) {
  return ms < 1000 ? `${ms} ms` : duration(ms);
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
  const figure = archive.version === version ? "Up to date" : `${lagText(archive.lag_ms)} behind`;
  const extent = archive.version === null ? "not reached yet" : `has version ${archive.version}`;
  const owner = hint("owned by ", name(archive.owner));
  if (!archive.error) return tile("Archive", figure, hint(extent), owner);
  return tile(
    "Archive",
    "Failing",
    hint(archive.version === version ? extent : `${figure}; ${extent}`),
    owner,
  );
}

/** @param {Status} status */
function versionTile({ version, oldest_version, oldest_time }) {
  const since = oldest_time ? [" (", clock(oldest_time, "ago"), ")"] : [];
  return tile("Version", String(version), hint(`history from ${oldest_version}`, ...since));
}

/** @param {Status} status */
function standbys({ archive }) {
  if (!archive?.standbys) return null;
  const rows = archive.standbys.map((it) =>
    h(
      "tr",
      {},
      h(
        "td",
        { class: "wide" },
        name(it.name),
        it.problem && h("p", { class: "notice bad" }, sentence(it.problem)),
      ),
      h("td", { class: "number" }, String(it.version)),
      h("td", { class: "number" }, lagText(it.lag_ms)),
    ),
  );
  const warning = "No standby is ready, so nothing takes over if this server stops.";
  return titled(
    "Standbys",
    archive.standbys.every((it) => it.problem) && h("p", { class: "notice warn" }, warning),
    rows.length > 0 && table(["Machine", " Version", " Behind by"], rows),
  );
}

/** @type {Record<string, string>} */
const NAMELESS = { "#unnamed": "Tokens without a name", "#unknown": "Unknown tokens" };

/** @param {import("./metrics.js").Scrape} scrape */
function tokenRequests(scrape) {
  const tokens = [...requestsByToken(scrape)].sort(([a], [b]) => (a < b ? -1 : 1));
  const rows = tokens.map(([token, { ok = 0, denied = 0, failed = 0 }]) =>
    h(
      "tr",
      { "data-id": token },
      h("td", { class: "wide" }, token.startsWith("#") ? NAMELESS[token] : name(token)),
      [ok, denied, failed].map((it) => h("td", { class: "number" }, count(it))),
    ),
  );
  const about = hint("Since the start. Denied is 401 or 403, and failed is any other error.");
  const headings = ["Token", " Served", " Denied", " Failed"];
  return rows.length > 0 && titled("Requests by token", about, table(headings, rows));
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
    versionTile(status),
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
  const [pair, callers, errors] = [h("div"), h("div"), errorBox()];
  const [allCharts, publicCharts] = [CHARTS.map(chart), [chart(PUBLIC_CHART)]];
  let charts = allCharts;

  /** @type {import("./recorder.js").Viewer["show"]} */
  function show(reading, samples) {
    if (reading && "status" in reading) {
      update(figures, tiles(reading.status, reading.scrape));
      update(pair, standbys(reading.status));
      update(callers, tokenRequests(reading.scrape));
    } else if (reading) {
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
  return {
    element: h("div", { class: "page" }, errors.element, note, figures, pair, plots, callers),
  };
}
