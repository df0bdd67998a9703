// A value that the user is about to store, and storing it as a compare-and-set.
//
// A draft knows the version that it started from, and is saved only over a version that the user has
// seen. It outlives its editor, so leaving the key or signing in again loses nothing.

import * as api from "./api.js";
import { bytes } from "./format.js";
import { Problem, hasStatus } from "./http.js";
import { LifetimeError, lifetimeQuery } from "./lifetime.js";
import { isPlain } from "./names.js";
import { bytesOf } from "./value.js";

/**
 * @typedef {object} Content
 * @property {string} key
 * @property {api.KeyInfo | null} base What it started from: `null` for a key that is to be created.
 * @property {string} text
 * @property {File} [file] Stored in place of the text.
 * @property {string} [retryId] Names the attempts to store it. Any edit must clear it.
 * @property {Promise<Outcome>} [saving] The attempt that is under way.
 * @property {boolean} [mayBeStored] Whether an attempt has ended without a clear answer.
 *
 * @typedef {Content & import("./lifetime.js").Choice} Draft
 * @typedef {{isStored?: boolean, error?: unknown, found?: api.KeyInfo | null}} Outcome
 *   `found` is what the server has, if a refusal gave cause to look.
 */

/** By key, and under the empty name for a new one. @type {Map<string, Draft>} */
export const drafts = new Map();

/** A text area has only LF. @param {api.KeyInfo | null} entry */
function editable(entry) {
  return entry?.value?.replace(/\r\n?/g, "\n") ?? "";
}

/** @param {string} key @param {api.KeyInfo | null} base @returns {Draft} */
export function draftOf(key, base) {
  return { key, base, text: editable(base), ttl: "", kept: base };
}

/** @param {Draft} draft */
export function isChanged({ base, text, file, ttl, saving }) {
  return Boolean(file || ttl || saving) || text !== editable(base);
}

/** What to store, with the line ends that the value had.
 * @param {Draft} draft @returns {api.Payload} */
export function valueOf({ base, text }) {
  if (base && text === editable(base)) return base;
  return { value: base?.value?.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text };
}

/** A put would end the claim. The server is asked, since only its clock tells whether one runs.
 * @param {api.KeyInfo | null} entry */
async function refuseClaimed(entry) {
  if (!entry?.claimed_until) return;
  if (!(await api.readKey(entry.key, { values: false, claimed: true })).entry) return;
  if (!entry.attempts) throw new Error("this job is delayed, and writing it would end the delay");
  throw new Error(
    "a worker has claimed this job, and writing it would hand it to a second one; wait for the claim to end, or give the job back under Jobs",
  );
}

/** A browser will not read a file that has changed since it was chosen, and a request that sends one
 * fails as if the server were gone. @param {File | undefined} file */
async function refuseChanged(file) {
  if (!file) return;
  const reader = file.stream().getReader();
  await reader.read().catch(() => {
    throw new Error(
      `the file ${file.name} has changed or moved since you chose it; choose it again`,
    );
  });
  await reader.cancel();
}

/** @param {Draft} draft @param {api.KeyInfo | null} replaced what the key must still hold */
export async function store(draft, replaced) {
  // The console edits the keys that no path can name, but a typing mistake must not make one.
  if (drafts.get("") === draft && !isPlain(draft.key)) {
    throw new Error("the key is not valid: it cannot be . or .., or have one between slashes");
  }
  await refuseChanged(draft.file);
  await refuseClaimed(replaced);
  const lifetime = lifetimeQuery(draft);
  const body = draft.file ?? new Blob([bytesOf(valueOf(draft))]);
  const version = replaced?.version ?? null;
  draft.retryId ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  try {
    await api.putKey(draft.key, body, version, lifetime, `${draft.retryId}-${version}`);
  } catch (error) {
    // An earlier attempt is stored. It differs only in the time that was left until the deadline.
    if (hasStatus(error, 422)) return;
    if (error instanceof Problem && error.status === 507) {
      const cure = error.message.split("; ").at(-1);
      throw new Error(`the store has no room for this value of ${bytes(body.size)}; ${cure}`);
    }
    const isOfLease = lifetime.lease && error instanceof Problem && hasStatus(error, 403, 404, 409);
    if (!isOfLease) throw error;
    const cause = error.status === 404 ? `lease ${lifetime.lease} has ended` : error.message;
    throw new LifetimeError(cause);
  }
}

/** Like `store`, but it never throws, and finds out what is in the way.
 * @param {Draft} draft @param {api.KeyInfo | null} replaced @returns {Promise<Outcome>} */
export async function attempt(draft, replaced) {
  try {
    await store(draft, replaced);
    return { isStored: true };
  } catch (error) {
    const isConflict = hasStatus(error, 412);
    if (!isConflict && !(error instanceof LifetimeError)) return { error };
    return api.readKey(draft.key).then(
      ({ entry }) => ({ found: entry, error: isConflict ? null : error }),
      () => ({ error }),
    );
  }
}
