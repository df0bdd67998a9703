// The screen of keys: the tree, and beside it one key, a new one, or the latest changes.

import { current, keyLink, link } from "./address.js";
import * as api from "./api.js";
import { h, update } from "./dom.js";
import { draftOf, drafts, isChanged } from "./draft.js";
import { editor } from "./editor.js";
import { changeTag } from "./history.js";
import { hasStatus } from "./http.js";
import { keyPane } from "./key.js";
import { Scope, follow } from "./live.js";
import { Tree } from "./tree.js";
import { clock, curl, empty, errorBox, name, prefixSearch, table } from "./widgets.js";

/** @typedef {import("./address.js").Screen} Screen */

const RECENT_CHANGES = 30;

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

/** @param {string} prefix @param {AbortSignal} signal @returns {Screen} */
function recentPane(prefix, signal) {
  const [content, errors] = [h("div"), errorBox()];
  // The search box explains a refusal.
  const report = (/** @type {unknown} */ error) =>
    errors.report(hasStatus(error, 400, 401, 403) ? null : error);
  const element = h("article", {}, errors.element, content);
  follow({ prefix }, signal, report, async (signal) => {
    const { keys, next_after, version } = await api.listKeys({ prefix, limit: 1 }, signal);
    const { changes } = await api.history({ prefix, limit: RECENT_CHANGES }, signal);
    const isEmptyStore = !prefix && keys.length === 0 && next_after === null;
    const rows = changes.slice(0, RECENT_CHANGES).map(changeRow);
    const hint = h("p", {}, "Store a first key, and it appears here at once.");
    update(
      content,
      isEmptyStore &&
        empty("The store is empty", hint, curl("-X PUT -d hello", "v1/keys/greeting")),
      rows.length > 0 && [
        h("h2", {}, "Latest changes"),
        table(["Key", "Change", "By", " When"], rows),
      ],
      rows.length === 0 &&
        !isEmptyStore &&
        empty("No recent changes", h("p", {}, "They appear here as they happen.")),
    );
    return version;
  });
  return { element };
}

/** @param {string} prefix @param {AbortSignal} signal @returns {Screen} */
function newKeyPane(prefix, signal) {
  const unsaved = drafts.get("");
  const draft = unsaved && isChanged(unsaved) ? unsaved : draftOf(prefix, null);
  const form = editor("", draft, (saved) => {
    if (signal.aborted) return;
    location.replace(
      saved ? keyLink(draft.key) : link("keys", { prefix: current().params.prefix }),
    );
  });
  return { element: h("article", {}, h("h2", {}, "New key"), form) };
}

/** @param {AbortSignal} signal @returns {Screen} */
export function keysScreen(signal) {
  const search = prefixSearch("Search by prefix");
  const create = h("a", { class: "button", "aria-keyshortcuts": "n" }, "New key");
  const back = h("a", { class: "back" }, "All keys");
  const [list, main] = [h("div", { class: "list" }), h("div")];
  const side = h("aside", {}, h("header", {}, search.input, create), search.errors, list);
  const [treeScope, paneScope] = [new Scope(), new Scope()];
  /** @type {{prefix?: string, tree?: Tree, paneId?: string, pane?: Screen}} */
  const shown = {};
  search.input.onkeydown = (event) => {
    if (event.key !== "ArrowDown" && event.key !== "Enter") return;
    event.preventDefault();
    list.querySelector("a")?.focus();
  };

  const element = h("div", { class: "split" }, side, h("section", {}, back, main));
  return {
    element,
    show(params) {
      const [prefix, key = "", isNew] = [search.show(params), params.key, params.new !== undefined];
      create.href = link("keys", { prefix: params.prefix, new: "" });
      back.href = link("keys", { prefix: params.prefix });
      element.classList.toggle("chosen", isNew || key !== "");
      if (prefix !== shown.prefix || !shown.tree) {
        shown.prefix = prefix;
        shown.tree = new Tree(prefix, treeScope.renew(signal), search.report);
        list.replaceChildren(shown.tree.rows, shown.tree.summary);
      }
      shown.tree.select(key);

      const paneId = key ? `key ${key}` : isNew ? "new" : `recent ${prefix}`;
      if (paneId !== shown.paneId) {
        const life = paneScope.renew(signal);
        shown.paneId = paneId;
        shown.pane = key ? keyPane(key, life) : (isNew ? newKeyPane : recentPane)(prefix, life);
        main.replaceChildren(shown.pane.element);
      }
      shown.pane?.show?.(params);
    },
  };
}
