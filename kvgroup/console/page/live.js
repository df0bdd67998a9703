// Keeping a view up to date.
//
// A view never applies changes. It reads what it shows, opens a watch from that version, hangs up at
// the first change, and reads again. So a gap or a restart needs no handling of its own, and a store
// that takes 50,000 writes a second costs the page no more than one that takes five.
//
// Over HTTP/1.1 a browser opens six connections to a server for all its tabs together, so a hidden
// tab holds none.

import { hasStatus, request, unanswered } from "./http.js";
import { keyMember } from "./names.js";

/** @typedef {(error: unknown) => void} Report Shows an error, or with `null` takes it away. */

const RETRY_MS = 1000;

/** Ends early, and without an error, if `signal` aborts.
 * @param {number} ms @param {AbortSignal} signal @returns {Promise<void>} */
export function sleep(ms, signal) {
  return new Promise((resolve) => {
    const end = () => {
      signal.removeEventListener("abort", end);
      resolve();
    };
    signal.addEventListener("abort", end);
    setTimeout(end, ms);
  });
}

/** The life of a part of the page that is replaced while its parent stays. */
export class Scope {
  #current = new AbortController();

  /** Aborts the signal given last, and gives a new one. @param {AbortSignal} [parent] */
  renew(parent) {
    this.#current.abort();
    this.#current = new AbortController();
    return parent ? AbortSignal.any([parent, this.#current.signal]) : this.#current.signal;
  }
}

/**
 * Runs `step` again and again while the tab is visible, until `signal` aborts or the server refuses.
 * Gives a function that abandons the running step and starts over, also after a refusal.
 * @param {AbortSignal} signal @param {Report} report
 * @param {(signal: AbortSignal) => Promise<void>} step
 */
export function repeat(signal, report, step) {
  const scope = new Scope();
  async function start() {
    const run = scope.renew(signal);
    while (!run.aborted && !document.hidden) {
      try {
        await step(run);
      } catch (error) {
        if (run.aborted) return;
        // The banner tells of a server that is gone, and the next read cures a lost history.
        if (!hasStatus(error, 0, 410, 502, 504)) report(error);
        if (hasStatus(error, 400, 401, 403, 404)) return;
        await sleep(RETRY_MS, run);
      }
    }
  }
  const restart = () => void start();
  document.addEventListener("visibilitychange", restart, { signal });
  queueMicrotask(restart);
  return restart;
}

/** Runs `read` every `ms`.
 * @param {number} ms @param {AbortSignal} signal @param {Report} report
 * @param {(signal: AbortSignal) => Promise<void>} read */
export function poll(ms, signal, report, read) {
  return repeat(signal, report, async (signal) => {
    await paced(ms, signal, async () => {
      await read(signal);
      report(null);
    });
  });
}

/** Runs `read`, which gives the version that it saw, now and after each change to `topic`.
 * @param {{key: string} | {prefix: string}} topic @param {AbortSignal} signal @param {Report} report
 * @param {(signal: AbortSignal) => Promise<number>} read */
export function follow(topic, signal, report, read) {
  return repeat(signal, report, async (signal) => {
    let after = 0;
    await paced(300, signal, async () => {
      after = await read(signal);
      report(null);
    });
    await nextChange({ ...("key" in topic ? keyMember(topic.key) : topic), after }, signal);
  });
}

/** Does `work` and rests, for longer if it was slow.
 * @param {number} leastMs @param {AbortSignal} signal @param {() => Promise<void>} work */
async function paced(leastMs, signal, work) {
  const start = performance.now();
  await work();
  await sleep(Math.max(leastMs, Math.min(3 * (performance.now() - start), 10_000)), signal);
}

/** @param {import("./http.js").Options["query"]} query @param {AbortSignal} signal */
async function nextChange(query, signal) {
  const { body } = await request("v1/watch", { query, signal });
  const stream = body?.pipeThrough(new TextDecoderStream()).getReader();
  // A chunk may end within the name of an event.
  for (let text = ""; stream && !text.includes("event: change");) {
    const { value, done } = await stream.read().catch(unanswered);
    if (done) return;
    text = text.slice(-20) + value;
  }
  await stream?.cancel();
}

/**
 * Reads up to `count` pages of a list, passing over empty ones.
 * @template Item, Cursor
 * @param {number} count
 * @param {(cursor: Cursor | null) => Promise<[Item[], Cursor | null]>} read
 */
export async function readPages(count, read) {
  /** @type {Item[]} */
  const items = [];
  /** @type {Cursor | null} */
  let cursor = null;
  do {
    const [page, next] = await read(cursor);
    items.push(...page);
    cursor = next;
    if (page.length > 0) count -= 1;
  } while (cursor !== null && count > 0);
  return { items, hasMore: cursor !== null };
}
