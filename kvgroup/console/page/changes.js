// The latest changes under a prefix.

import { keyLink } from "./address.js";
import * as api from "./api.js";
import { h, update } from "./dom.js";
import { homePrefix } from "./grants.js";
import { changeTag, readChanges } from "./history.js";
import { hasStatus } from "./http.js";
import { follow } from "./live.js";
import {
  button,
  clock,
  empty,
  errorBox,
  name,
  sampleName,
  samples,
  table,
  titled,
} from "./widgets.js";

const FIRST_ROWS = 30;
const MORE_ROWS = 200;
const NEWEST_ROWS = 10;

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

/** The key that was written last, and that of each folder. This counts every key, so it is only for a
 * prefix whose changes have left the history. @param {string} prefix @param {AbortSignal} signal */
async function newestKeys(prefix, signal) {
  const page = await api.usage({ prefix, delimiter: "/", limit: 1000 }, signal);
  const total = page.next_after === null ? page : await api.usage({ prefix, limit: 1 }, signal);
  const writes = [total, ...page.prefixes].flatMap((it) => (it.newest ? [it.newest] : []));
  const rows = [...new Map(writes.map((it) => [it.key, it])).values()]
    .sort((a, b) => b.version - a.version)
    .slice(0, NEWEST_ROWS)
    .map(({ key, version, time }) =>
      h(
        "tr",
        { "data-id": key },
        h("td", { class: "wide" }, h("a", { href: keyLink(key) }, name(key))),
        h("td", { class: "number" }, String(version)),
        h("td", { class: "number" }, time && clock(time, "ago")),
      ),
    );
  const about = h("p", { class: "hint" }, "The one that was written last in each folder.");
  return (
    rows.length > 0 && titled("Newest keys", about, table(["Key", " Version", " Written"], rows))
  );
}

/** @param {string} prefix */
function firstSteps(prefix) {
  const intro = "Store a first key, and it appears here at once.";
  const command = samples(intro, ["-X PUT -d hello", `v1/keys/${sampleName("greeting")}`]);
  return empty(prefix ? "This token's prefix has no keys" : "The store is empty", command);
}

/** @param {string} prefix @param {AbortSignal} signal @returns {import("./address.js").Screen} */
export function changesPane(prefix, signal) {
  const [content, errors] = [h("div"), errorBox()];
  let steps = 1;
  // The search box explains a refusal.
  const report = (/** @type {unknown} */ error) =>
    errors.report(hasStatus(error, 400, 401, 403) ? null : error);
  const more = () => {
    steps += 1;
    reload();
  };
  const reload = follow({ prefix }, signal, report, async (signal) => {
    const { keys, next_after, version } = await api.listKeys({ prefix, limit: 1 }, signal);
    const limit = FIRST_ROWS + MORE_ROWS * (steps - 1);
    const { changes, hasMore, searched } = await readChanges({ prefix }, limit, steps, signal);
    const isEmpty = prefix === homePrefix() && keys.length === 0 && next_after === null;
    const where = prefix ? [" in ", name(prefix)] : [];
    const isQuiet = changes.length === 0 && !isEmpty;
    const newest = isQuiet && (await newestKeys(prefix, signal));
    update(
      content,
      isEmpty && firstSteps(prefix),
      changes.length > 0 && [
        h("h2", {}, "Latest changes", where),
        table(["Key", "Change", "By", " When"], changes.map(changeRow)),
      ],
      isQuiet &&
        empty("No recent changes", h("p", {}, "Changes", where, " appear here as they happen.")),
      newest,
      searched,
      hasMore && button("Show more", more),
    );
    return version;
  });
  return { element: h("article", {}, errors.element, content) };
}
