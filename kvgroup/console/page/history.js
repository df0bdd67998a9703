// A key's history: the list of its versions, what one of them changed, and putting it back.
//
// The list has no values, which may be large. Those of the chosen version and the one before it are
// read with `at`.

import { keyLink } from "./address.js";
import * as api from "./api.js";
import { diffView } from "./diff.js";
import { h, update } from "./dom.js";
import { draftOf, store } from "./draft.js";
import { hasStatus } from "./http.js";
import { lifetimeChange, lifetimeField, lifetimeText } from "./lifetime.js";
import { download } from "./value.js";
import { button, clock, confirm, empty, name, toast } from "./widgets.js";

/** @type {Record<string, string>} */
const VERBS = { put: "written", delete: "deleted", expire: "expired" };

/** @param {api.Change} change */
export function changeTag({ type }) {
  return h("span", { class: type === "put" ? "tag" : "tag bad" }, VERBS[type] ?? type);
}

/** How many pages of the history a list reads before the user must ask for more. */
const PAGES_PER_STEP = 4;

/**
 * Reads the newest changes. The server searches only so far for a page, which may therefore be short
 * or empty, and the older ones come from its disk. So a list takes a bounded number of them.
 * @param {{key?: string, prefix?: string, before?: number}} query
 * @param {number} limit @param {number} steps @param {AbortSignal} signal
 */
export async function readChanges(query, limit, steps, signal) {
  /** @type {api.Change[]} */
  let changes = [];
  let [before, pagesLeft] = [query.before ?? null, steps * PAGES_PER_STEP];
  do {
    const page = await api.history({ ...query, before, limit: limit - changes.length }, signal);
    changes = changes.concat(page.changes);
    before = page.next_before;
    pagesLeft -= 1;
  } while (before !== null && changes.length < limit && pagesLeft > 0);
  return {
    // A page ends with a whole version, so it may have more changes than were asked for.
    changes: changes.slice(0, limit),
    hasMore: before !== null || changes.length > limit,
    searched:
      before !== null &&
      changes.length < limit &&
      h("p", { class: "hint" }, `Searched back to version ${before}.`),
  };
}

/** @param {api.KeyInfo} old @param {api.KeyInfo | null} present */
function putBack(old, present) {
  const effect = present
    ? `It replaces version ${present.version}, which ${lifetimeText(present)}.`
    : "It creates the key again.";
  const question = [`Store the value of version ${old.version} in `, name(old.key), `? ${effect}`];
  const draft = draftOf(old.key, old);
  const lifetime = lifetimeField(draft).element;
  lifetime.oninput = () => (draft.retryId = undefined);
  const act = async () => {
    await store(draft, present);
    toast(`Put back version ${old.version}`);
    location.assign(keyLink(old.key));
  };
  confirm("Put back", question, act, lifetime);
}

/** @param {{before: api.KeyInfo | null, after: api.KeyInfo | null}} sides */
function changeView({ before, after }) {
  const lifetime = before && after && lifetimeChange(lifetimeText(before), lifetimeText(after));
  return [lifetime, ...diffView(before, after)];
}

/** @param {string} key @param {number} version @param {AbortSignal} signal */
async function readSides(key, version, signal) {
  const read = async (/** @type {number} */ at) => (await api.readKey(key, { at, signal })).entry;
  try {
    const [before, after] = await Promise.all([read(version - 1), read(version)]);
    return { version, before, after };
  } catch (error) {
    if (hasStatus(error, 400, 410)) return undefined;
    throw error;
  }
}

export class History {
  element = h("div", { class: "history" });
  #list = h("nav", { "aria-label": "Versions" });
  #detail = h("div");
  /** It is drawn once for each version, since that can be slow. */
  #diff = h("div", { "data-id": "diff" });
  #steps = 1;
  /** @type {Awaited<ReturnType<typeof readSides>>} */
  #sides;
  #key;
  #reload;

  /** @param {string} key @param {() => void} reload */
  constructor(key, reload) {
    this.#key = key;
    this.#reload = reload;
    this.element.append(this.#list, this.#detail);
  }

  /**
   * @param {number | undefined} chosen the newest if none
   * @param {{entry: api.KeyInfo | null, isWritable: boolean}} present @param {AbortSignal} signal
   */
  async show(chosen, { entry, isWritable }, signal) {
    const key = this.#key;
    // Nothing has happened to a key since its last write, so the search can start there.
    const query = { key, before: entry ? entry.version + 1 : undefined };
    const read = await readChanges(query, 50 * this.#steps, this.#steps, signal);
    const { changes: items, hasMore, searched } = read;
    const version = chosen ?? items[0]?.version;
    if (version !== this.#sides?.version) {
      this.#sides = version === undefined ? undefined : await readSides(key, version, signal);
      update(this.#diff, this.#sides && changeView(this.#sides));
    }

    if (this.#sides && !items.some((it) => it.version === version)) {
      const { changes } = await api.history(
        { key, before: this.#sides.version + 1, limit: 1 },
        signal,
      );
      items.push(...changes.filter((it) => it.version === version));
    }

    const rows = items.map((change) => {
      const href = keyLink(key, { tab: "history", version: change.version });
      return h(
        "a",
        { href, "data-id": change.version, "aria-current": change.version === version && "true" },
        h("span", {}, h("b", {}, String(change.version)), changeTag(change)),
        h(
          "small",
          {},
          change.time && clock(change.time, "ago"),
          change.by && [" by ", name(change.by)],
        ),
      );
    });
    const more = () => {
      this.#steps += 1;
      this.#reload();
    };
    update(this.#list, rows, searched, hasMore && button("Show older", more));
    if (!this.#sides) {
      const title =
        version === undefined
          ? "No recent changes"
          : `The history does not hold version ${version}`;
      const why =
        hasMore && version === undefined
          ? "Older ones may be further back."
          : "The server keeps changes for --history-keep, if they fit in --history-disk.";
      return update(this.#detail, empty(title, h("p", {}, why)));
    }

    const { before, after } = this.#sides;
    const { time, by } = items.find((it) => it.version === version) ?? {};
    const origin = h(
      "small",
      {},
      time && new Date(time).toLocaleString(),
      by && [" by ", name(by)],
    );
    // The version before is on offer too, since its own change may have left the history.
    const offers = [after, before].flatMap((it) =>
      it && it.version !== entry?.version ? [it] : [],
    );
    const actions = offers.map((it) =>
      button(`Put back version ${it.version}`, () => putBack(it, entry), { disabled: !isWritable }),
    );
    const shown = after ?? before;
    update(
      this.#detail,
      h("h3", {}, `Version ${version} `, origin),
      this.#diff,
      h("div", { class: "actions" }, actions, shown && button("Download", () => download(shown))),
    );
  }
}
