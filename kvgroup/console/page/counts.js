// How many keys and bytes are under each folder of the tree.
//
// The server walks every key that it counts. So the tree does not wait for counts, and a folder is
// counted again only if the store has changed, after a rest that grows with its size: a second for a small
// one, and half a minute for a million keys.

import * as api from "./api.js";

const REST_MS = 1000;
const REST_MS_PER_KEY = 0.03;

/** How long to wait before counting this many keys again. @param {number} keys */
export function restAfter(keys) {
  return REST_MS + REST_MS_PER_KEY * keys;
}

export class Counts {
  /** @type {Map<string, {keys: number, bytes: number}>} */
  #ofPrefix = new Map();
  /** @type {Map<string, {version: number, upTo: string, dueAt: number}>} */
  #counted = new Map();

  /** @param {string} prefix */
  get(prefix) {
    return this.#ofPrefix.get(prefix);
  }

  /**
   * Counts a folder and the folders in it, if that is due, and says whether it did.
   * @param {string} prefix @param {number} version at which it was listed
   * @param {string[]} folders those in it that are shown @param {AbortSignal} signal
   */
  async refresh(prefix, version, folders, signal) {
    const [last, upTo] = [this.#counted.get(prefix), folders.at(-1) ?? ""];
    const isDue = performance.now() >= (last?.dueAt ?? 0);
    if (last && (last.version === version ? last.upTo === upTo : !isDue)) return false;

    const total = { keys: 0, bytes: 0 };
    /** @type {string | null} */
    let after = null;
    let seen = 0;
    do {
      // Past the folders that are shown, only the sum is needed, and that takes one request.
      const delimiter = seen < folders.length ? "/" : undefined;
      const limit = Math.max(folders.length, 100);
      const page = await api.usage(
        { prefix, delimiter, after: delimiter ? after : null, limit },
        signal,
      );
      for (const folder of page.prefixes) this.#ofPrefix.set(folder.prefix, folder);
      total.keys = page.keys + (delimiter ? total.keys : 0);
      total.bytes = page.bytes + (delimiter ? total.bytes : 0);
      seen += page.prefixes.length;
      after = page.next_after;
    } while (after !== null);
    this.#ofPrefix.set(prefix, total);
    const dueAt = performance.now() + restAfter(total.keys);
    this.#counted.set(prefix, { version, upTo, dueAt });
    return true;
  }
}
