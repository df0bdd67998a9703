// Requests, and the two things that all of them share: the token and the server's clock.
//
// Every address is relative to the page, so the console works under a proxy's prefix. The token is
// in `sessionStorage`, which ends with the tab, and leaves it only in a header.

/** An answer that is not a success, or with the status 0, the lack of one. */
export class Problem extends Error {
  /** @param {number} status @param {string} detail @param {string} [outcome] of a write */
  constructor(status, detail, outcome) {
    super(detail);
    this.status = status;
    this.outcome = outcome;
  }
}

/** @param {unknown} error @param {...number} statuses */
export function hasStatus(error, ...statuses) {
  return error instanceof Problem && statuses.includes(error.status);
}

/** Whether a write that failed in this way may be stored all the same. @param {unknown} error */
export function mayHaveApplied(error) {
  if (!(error instanceof Problem)) return false;
  return error.status === 0 || (error.status >= 500 && error.outcome !== "not-applied");
}

/** For a request that failed to connect, or whose answer broke off. @returns {never} */
export function unanswered() {
  throw new Problem(0, "the server did not answer");
}

/** A setting of this tab. Two servers behind one proxy have an origin in common, but no setting.
 * @param {string} name */
function setting(name) {
  const item = `${location.pathname} ${name}`;
  return {
    get: () => sessionStorage.getItem(item) ?? "",
    set: (/** @type {string} */ value) => sessionStorage.setItem(item, value),
  };
}

/** Is `size` while the tree has its largest items first. */
export const treeOrder = setting("order");
export const token = setting("token");

/** Fires `unauthorized` when the server wants a token, or another one. */
export const access = new EventTarget();

let clockOffsetMs = 0;

/** The time by the server's clock, which is the one that deadlines follow. */
export function now() {
  return Date.now() + clockOffsetMs;
}

/** @param {Response} response */
function noteClock(response) {
  const offset = Date.parse(response.headers.get("Date") ?? "") + 500 - Date.now();
  // The header has whole seconds, so a small difference means nothing.
  clockOffsetMs = Math.abs(offset) > 3000 ? offset : 0;
}

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {Record<string, string | number | boolean | null | undefined>} [query]
 * @property {Record<string, string>} [headers]
 * @property {BodyInit} [body]
 * @property {AbortSignal} [signal]
 */

/** Gives the answer, whatever its status.
 * @param {string} path @param {Options} options */
export async function send(path, { query = {}, headers = {}, ...rest }) {
  const url = new URL(path, document.baseURI);
  for (const [name, value] of Object.entries(query)) {
    if (value != null) url.searchParams.set(name, String(value));
  }
  // A header holds bytes, one to a character.
  const bearer = String.fromCharCode(...new TextEncoder().encode(token.get()));
  if (bearer) headers = { ...headers, Authorization: `Bearer ${bearer}` };
  // With credentials, a 401 would open the browser's own dialog for a password.
  const sent = fetch(url, { ...rest, headers, credentials: "omit", cache: "no-store" });
  const response = await sent.catch(unanswered);
  noteClock(response);
  return response;
}

/** Gives a successful answer, and throws a `Problem` for any other.
 * @param {string} path @param {Options} options */
export async function request(path, options) {
  const response = await send(path, options);
  if (response.ok) return response;
  if (response.status === 401) access.dispatchEvent(new Event("unauthorized"));
  const isOurs = response.headers.get("Content-Type") === "application/problem+json";
  if (!isOurs) throw new Problem(response.status, `the answer was ${response.status}`);
  const { detail, outcome } = await response.json().catch(unanswered);
  throw new Problem(response.status, detail, outcome);
}
