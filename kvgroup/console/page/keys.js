// The screen of keys: the tree, and beside it one key, a new one, or the latest changes.

import { current, keyLink, link } from "./address.js";
import { changesPane } from "./changes.js";
import { h } from "./dom.js";
import { draftOf, drafts, isChanged } from "./draft.js";
import { editor } from "./editor.js";
import { mayWriteAnywhere } from "./grants.js";
import { keyPane } from "./key.js";
import { Scope } from "./live.js";
import { Tree } from "./tree.js";
import { prefixSearch } from "./widgets.js";

/** @typedef {import("./address.js").Screen} Screen */

/** @param {string} prefix @param {AbortSignal} signal @returns {Screen} */
function newKeyPane(prefix, signal) {
  const unsaved = drafts.get("");
  const draft = unsaved && isChanged(unsaved) ? unsaved : draftOf(prefix, null);
  const form = editor("", draft, signal, (saved) => {
    if (signal.aborted) return;
    location.replace(
      saved ? keyLink(draft.key) : link("keys", { prefix: current().params.prefix }),
    );
  });
  return { element: h("article", {}, h("h2", {}, "New key"), form) };
}

/** The latest changes follow the folder that the user opens. A key that is shown stays.
 * @param {string | undefined} folder */
function chooseFolder(folder) {
  const { params } = current();
  if (params.key || params.new !== undefined) return;
  location.replace(link("keys", { ...params, folder }));
}

/** @param {AbortSignal} signal @returns {Screen} */
export function keysScreen(signal) {
  const search = prefixSearch("Search by prefix");
  const create = h("a", { class: "button", "aria-keyshortcuts": "n" }, "New key");
  const back = h("a", { class: "back" }, "All keys");
  const [list, main] = [h("div", { class: "list" }), h("div")];
  const side = h(
    "aside",
    {},
    h("header", {}, search.input, mayWriteAnywhere() && create),
    search.errors,
    list,
  );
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
      const folder = params.folder?.startsWith(prefix) ? params.folder : undefined;
      create.href = link("keys", { prefix: params.prefix, folder, new: "" });
      back.href = link("keys", { prefix: params.prefix });
      element.classList.toggle("chosen", isNew || key !== "");
      if (prefix !== shown.prefix || !shown.tree) {
        shown.prefix = prefix;
        shown.tree = new Tree(prefix, treeScope.renew(signal), search.report, chooseFolder);
        list.replaceChildren(shown.tree.rows, shown.tree.footer);
      }
      shown.tree.select(key ? { path: key } : { path: folder ?? "", isFolder: true });

      const paneId = key ? `key ${key}` : isNew ? "new" : `changes ${folder ?? prefix}`;
      if (paneId !== shown.paneId) {
        const life = paneScope.renew(signal);
        shown.paneId = paneId;
        shown.pane = key
          ? keyPane(key, life)
          : (isNew ? newKeyPane : changesPane)(folder ?? prefix, life);
        main.replaceChildren(shown.pane.element);
      }
      shown.pane?.show?.(params);
    },
  };
}
