// Turning two scrapes of `/metrics` into what happened between them.

/**
 * @typedef {Map<string, number>} Scrape By the name of a series, labels included.
 * @typedef {Record<string, number | undefined>} Rates A measure is absent if nothing happened to measure.
 */

/** The requests that wait for a sync, and for nothing else by design. */
const WRITE_REQUESTS =
  /^kv_request_seconds_bucket\{.*route="\/v1\/(keys|txn|logs)[^"]*",method="(PUT|POST|DELETE)"/;

/** @param {string} text @returns {Scrape} */
export function parse(text) {
  const samples = [...text.matchAll(/^(kv_.*) (\S+)$/gm)];
  return new Map(samples.map(([, series = "", value]) => [series, Number(value)]));
}

/** How many requests each token has made since the start, by their result. @param {Scrape} scrape */
export function requestsByToken(scrape) {
  /** @type {Map<string, Record<string, number>>} */
  const tokens = new Map();
  for (const [series, value] of scrape) {
    const [, label, result] =
      /^kv_token_requests_total\{name="(.*)",result="(\w+)"\}$/.exec(series) ?? [];
    if (!label || !result) continue;
    const name = label.replace(/\\(.)/g, "$1");
    tokens.set(name, { ...tokens.get(name), [result]: value });
  }
  return tokens;
}

/**
 * Interpolates within a bucket, as Prometheus does.
 * @param {number} share @param {RegExp} buckets @param {Scrape} before @param {Scrape} after
 */
function quantile(share, buckets, before, after) {
  /** How many observations were at most each bound. @type {Map<number, number>} */
  const counts = new Map();
  for (const [series, value] of after) {
    if (!buckets.test(series)) continue;
    const bound = Number(/le="([^"]*)"/.exec(series)?.[1]?.replace("Inf", "Infinity"));
    counts.set(bound, (counts.get(bound) ?? 0) + value - (before.get(series) ?? 0));
  }
  const rank = share * (counts.get(Infinity) ?? 0);
  let [lower, below] = [0, 0];
  for (const [bound, count] of rank > 0 ? counts : []) {
    if (bound === Infinity) return lower;
    if (count >= rank) return lower + ((bound - lower) * (rank - below)) / (count - below);
    [lower, below] = [bound, count];
  }
  return undefined;
}

/** Counters start over with the server. Under load some soon pass their old value, but not that of
 * the scrapes themselves. @param {Scrape} before @param {Scrape} after */
function hasRestarted(before, after) {
  const isCounter = (/** @type {string} */ series) => /^\w+_(total|bucket)\b/.test(series);
  return [...before].some(
    ([series, value]) => isCounter(series) && (after.get(series) ?? 0) < value,
  );
}

/** @param {Scrape} before @param {Scrape} after @param {number} seconds @returns {Rates} */
export function rates(before, after, seconds) {
  if (hasRestarted(before, after)) return {};
  const rise = (/** @type {string} */ name) => (after.get(name) ?? 0) - (before.get(name) ?? 0);
  const [writes, syncs] = [rise("kv_writes_total"), rise("kv_syncs_total")];
  return {
    writes: writes / seconds,
    syncs: syncs / seconds,
    batch: syncs > 0 ? writes / syncs : undefined,
    writeMedian: quantile(0.5, WRITE_REQUESTS, before, after),
    writeP99: quantile(0.99, WRITE_REQUESTS, before, after),
    syncMedian: quantile(0.5, /^kv_sync_seconds_bucket/, before, after),
    syncP99: quantile(0.99, /^kv_sync_seconds_bucket/, before, after),
  };
}

/** A restore makes the version jump by far more than any server writes. */
const MAX_CHANGES = 1e9;

/** For scrapes that have only the `version`.
 * @param {Scrape} before @param {Scrape} after @param {number} seconds @returns {Rates} */
export function changeRate(before, after, seconds) {
  const changes = Number(after.get("version")) - Number(before.get("version"));
  return changes >= 0 && changes < MAX_CHANGES ? { changes: changes / seconds } : {};
}
