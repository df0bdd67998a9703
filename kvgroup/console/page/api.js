// The routes that the console uses, and the types of their answers. All are in docs/api.md.

import { requireRead } from "./grants.js";
import { Problem, hasStatus, request, send, unanswered } from "./http.js";
import { isPlain, keyMember, reviveKey, textStart, toBase64 } from "./names.js";

/**
 * @typedef {{value?: string, value_base64?: string}} Payload
 * @typedef {Payload & {key: string, version: number, size: number, expires_at?: string,
 *   lease?: number, attempts?: number, claimed_until?: string, time?: string, by?: string}} KeyInfo
 * @typedef {{keys: KeyInfo[], prefixes?: string[], next_after: string | null, version: number}} KeyPage
 * @typedef {{key: string, version: number, time?: string}} LastWrite
 * @typedef {{keys: number, bytes: number, claimed: number, delayed: number, oldest?: LastWrite,
 *   newest?: LastWrite}} Count
 * @typedef {Count & {prefixes: (Count & {prefix: string})[], next_after: string | null}} Usage
 * @typedef {{version: number, time?: string, by?: string, type: string, key: string}} Change
 * @typedef {{changes: Change[], next_before: number | null, oldest_version: number}} HistoryPage
 * @typedef {{id: number, ttl_ms: number, remaining_ms: number, keys: number, owner?: string}} Lease
 * @typedef {{name: string, first: number, head: number}} LogInfo
 * @typedef {Payload & {seqno: number}} LogEntry
 * @typedef {{status: string, keys: number, last_sequence: number, detail?: string,
 *   archive_error?: string}} Health
 * @typedef {{name: string, version: number, lag_ms: number, problem: string | null}} Standby
 * @typedef {{version: number | null, lag_ms: number, error: string | null, owner: string,
 *   standbys?: Standby[]}} Archive
 * @typedef {{version: number, oldest_version: number, oldest_time?: string, keys: number,
 *   logs: number, leases: number, memory_bytes: number, disk_bytes: number,
 *   disk_capacity_bytes: number, archive?: Archive | null,
 *   limits: {max_memory_bytes: number, queue: number, max_connections: number}}} Status
 * @typedef {{ttl?: string, lease?: number}} Lifetime
 * @typedef {import("./http.js").Options} Options
 */

/** @param {string} path @param {Options["query"]} query @param {AbortSignal} [signal] */
async function get(path, query, signal) {
  if (typeof query?.prefix === "string") requireRead(query.prefix);
  const text = await (await request(path, { query, signal })).text().catch(unanswered);
  return JSON.parse(text, text.includes('"key_base64"') ? reviveKey : undefined);
}

/** A request with a name in its path, which no proxy can turn into another unnoticed.
 * @param {(encoded: string) => string} path @param {string} name @param {Options} options */
function named(path, name, options) {
  // The browser would resolve these, and ask for another route.
  if (name === "." || name === "..") throw new Problem(400, "a name cannot be . or ..");
  const encoded = encodeURIComponent(name);
  const headers = { ...options.headers, "Expect-Name": encoded };
  return request(path(encoded), { ...options, headers });
}

/** @param {number | null} version `null` for a key that must be absent
 * @returns {Record<string, string>} */
function condition(version) {
  return version === null ? { "If-None-Match": "*" } : { "If-Match": `"${version}"` };
}

/**
 * @param {{prefix: string, delimiter?: string, after?: string | null, limit: number,
 *   values?: boolean, claimed?: boolean, reverse?: boolean, at?: number}} query
 * @param {AbortSignal} [signal]
 * @returns {Promise<KeyPage>}
 */
export function listKeys(query, signal) {
  return get("v1/keys", query, signal);
}

/** The list that starts with this key, if it exists. A prefix must be text, so for any other key the
 * list goes backwards from just past it. That cursor is made as `cursor` in http/list.rs makes it.
 * @param {string} key */
function startingAt(key) {
  const prefix = textStart(key);
  if (prefix === key) return { prefix };
  const past = toBase64(`${key}\0`).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return { prefix, after: `\x01${past}`, reverse: true };
}

/** Reads through a list, which unlike a GET tells from which version on to watch.
 * @param {string} key
 * @param {{at?: number, values?: boolean, claimed?: boolean, signal?: AbortSignal}} [options] */
export async function readKey(key, { signal, ...more } = {}) {
  const query = { ...startingAt(key), limit: 1, values: true, ...more };
  const { keys, version } = await listKeys(query, signal);
  return { entry: keys.find((it) => it.key === key) ?? null, version };
}

/** Changes a key that no path can name, if it is still at version `base`.
 * @param {string} key @param {number | null} base @param {object} op @param {Options} [options] */
function changeInTransaction(key, base, op, options) {
  const check = base === null ? { exists: false } : { version: base };
  const member = keyMember(key);
  return transact({ checks: [{ ...member, ...check }], ops: [{ ...member, ...op }] }, options);
}

/** @param {Blob} blob @returns {Promise<string>} */
function base64Of(blob) {
  const reader = new FileReader();
  return new Promise((resolve, reject) => {
    reader.onload = () => resolve(String(reader.result).split(",").at(-1) ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(blob);
  });
}

/** Stores a value if the key is still at version `base`.
 * @param {string} key @param {Blob} body @param {number | null} base @param {Lifetime} query
 * @param {string} retryId the same for each attempt at one write */
export async function putKey(key, body, base, query, retryId) {
  const retry = { "Idempotency-Key": retryId };
  if (!isPlain(key)) {
    const op = { op: "put", value_base64: await base64Of(body), ...query };
    return changeInTransaction(key, base, op, { headers: retry });
  }
  const headers = { ...condition(base), ...retry };
  await named((it) => `v1/keys/${it}`, key, { method: "PUT", body, headers, query });
}

/** @param {KeyInfo} entry */
export async function deleteKey({ key, version }) {
  if (!isPlain(key)) return changeInTransaction(key, version, { op: "delete" });
  await named((it) => `v1/keys/${it}`, key, { method: "DELETE", headers: condition(version) });
}

/** @param {{checks?: object[], ops: object[]}} txn @param {Options} [options] */
async function transact(txn, options) {
  await request("v1/txn", { ...options, method: "POST", body: JSON.stringify(txn) });
}

/** @param {{prefix: string, delimiter?: string, after?: string | null, limit: number}} query
 * @param {AbortSignal} signal @returns {Promise<Usage>} */
export function usage(query, signal) {
  return get("v1/usage", query, signal);
}

/** @param {{key?: string, prefix?: string, before?: number | null, limit: number}} query
 * @param {AbortSignal} signal @returns {Promise<HistoryPage>} */
export function history({ key, ...query }, signal) {
  return get("v1/history", { ...(key && keyMember(key)), ...query }, signal);
}

/** @param {number | null} after @param {AbortSignal} signal
 * @returns {Promise<{leases: Lease[], next_after: number | null}>} */
export function listLeases(after, signal) {
  return get("v1/leases", { after }, signal);
}

/** @param {number} id @param {AbortSignal} signal @returns {Promise<Lease>} */
export function readLease(id, signal) {
  return get(`v1/leases/${id}`, {}, signal);
}

/** Ends a lease, unless more keys have joined it. @param {Lease} lease */
export async function revokeLease({ id, keys }) {
  await request(`v1/leases/${id}`, { method: "DELETE", query: { max_keys: keys } });
}

/** Ends a claim, so that another worker can take the job. @param {KeyInfo} job */
export async function releaseClaim({ key, version }) {
  const query = { ...keyMember(key), for: 0 };
  await request("v1/claim", { method: "POST", query, headers: condition(version) });
}

/** @param {{prefix: string, after?: string | null, limit: number}} query @param {AbortSignal} signal
 * @returns {Promise<{logs: LogInfo[], next_after: string | null}>} */
export function listLogs(query, signal) {
  return get("v1/logs", query, signal);
}

/** @param {string} name @param {{from: number, limit: number, wait?: string}} query
 * @param {AbortSignal} signal
 * @returns {Promise<{entries: LogEntry[], next_from: number | null, first: number}>} */
export async function scanLog(name, query, signal) {
  return (await named((it) => `v1/logs/${it}/entries`, name, { query, signal }))
    .json()
    .catch(unanswered);
}

/** A read takes a closed log for a missing one. An append tells them apart, and at this number it
 * can never succeed. @param {string} log @param {AbortSignal} signal
 * @returns {Promise<boolean | undefined>} nothing if the server does not tell */
export function isLogClosed(log, signal) {
  const ops = [{ op: "append", log, seqno: Number.MAX_SAFE_INTEGER, value: "" }];
  const closed = (/** @type {unknown} */ error) =>
    hasStatus(error, 409, 410) ? hasStatus(error, 410) : undefined;
  return transact({ ops }, { signal }).then(() => undefined, closed);
}

/** @param {AbortSignal} signal @returns {Promise<Health>} */
export async function health(signal) {
  // An unhealthy server answers 503 with the same body. A proxy's 502 or 503 has another.
  const answer = await (await send("healthz", { signal })).json();
  if (typeof answer.status === "string") return answer;
  throw new Problem(0, answer.detail);
}

/** @param {AbortSignal} signal @returns {Promise<Status>} */
export function status(signal) {
  return get("v1/status", {}, signal);
}

/** @param {AbortSignal} signal */
export async function metrics(signal) {
  return (await request("metrics", { signal })).text().catch(unanswered);
}
