// The latest changes under a prefix.

import { keyLink } from "./address.js";
import * as api from "./api.js";
import { h, update } from "./dom.js";
import { changeTag } from "./history.js";
import { hasStatus, homePrefix } from "./http.js";
import { follow } from "./live.js";
import { button, clock, empty, errorBox, name, sampleName, samples, table } from "./widgets.js";

const FIRST_ROWS = 30;
const MORE_ROWS = 200;

/** @param {api.Change} change */
function changeRow(change) {
  const { key, version, time, by } = change;
  return h(
    "tr",
    { "data-id": `${version} ${key}` },
    h(
      "td",
      { class: "wide" },
      h("a", { href: keyLink(key, { tab: "history", version }) }, name(key)),
    ),
    h("td", {}, changeTag(change)),
    h("td", {}, by && name(by)),
    h("td", { class: "number" }, time && clock(time, "ago")),
  );
}

/** A page ends with a whole version, so it may have more changes than were asked for.
 * @param {string} prefix @param {number} limit @param {AbortSignal} signal */
async function readChanges(prefix, limit, signal) {
  /** @type {api.Change[]} */
  let changes = [];
  /** @type {number | null} */
  let before = null;
  do {
    const page = await api.history({ prefix, before, limit: limit - changes.length }, signal);
    changes = changes.concat(page.changes);
    before = page.next_before;
  } while (before !== null && changes.length < limit);
  return { changes: changes.slice(0, limit), hasMore: before !== null || changes.length > limit };
}

/** @param {string} prefix */
async function firstSteps(prefix) {
  const intro = "Store a first key, and it appears here at once.";
  const command = await samples(intro, ["-X PUT -d hello", `v1/keys/${sampleName("greeting")}`]);
  return empty(prefix ? "This token's prefix has no keys" : "The store is empty", command);
}

/** @param {string} prefix @param {AbortSignal} signal @returns {import("./address.js").Screen} */
export function changesPane(prefix, signal) {
  const [content, errors] = [h("div"), errorBox()];
  let limit = FIRST_ROWS;
  // The search box explains a refusal.
  const report = (/** @type {unknown} */ error) =>
    errors.report(hasStatus(error, 400, 401, 403) ? null : error);
  const more = () => {
    limit += MORE_ROWS;
    reload();
  };
  const reload = follow({ prefix }, signal, report, async (signal) => {
    const { keys, next_after, version } = await api.listKeys({ prefix, limit: 1 }, signal);
    const { changes, hasMore } = await readChanges(prefix, limit, signal);
    const isEmpty = prefix === homePrefix.get() && keys.length === 0 && next_after === null;
    const where = prefix ? [" in ", name(prefix)] : [];
    update(
      content,
      isEmpty && (await firstSteps(prefix)),
      changes.length > 0 && [
        h("h2", {}, "Latest changes", where),
        table(["Key", "Change", "By", " When"], changes.map(changeRow)),
        hasMore && button("Show more", more),
      ],
      changes.length === 0 &&
        !isEmpty &&
        empty("No recent changes", h("p", {}, "Changes", where, " appear here as they happen.")),
    );
    return version;
  });
  return { element: h("article", {}, errors.element, content) };
}
