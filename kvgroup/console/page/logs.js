// The screen of logs: their names, and beside them the tail of one.

import { current, link } from "./address.js";
import * as api from "./api.js";
import { h, update } from "./dom.js";
import { count } from "./format.js";
import { Scope, poll, readPages } from "./live.js";
import { tailPane } from "./tail.js";
import { button, empty, name, prefixSearch, sampleName, samples } from "./widgets.js";

/** @param {api.LogInfo} log */
function row({ name: log, first, head }) {
  const { params } = current();
  const href = link("logs", { prefix: params.prefix, log });
  const size = h("small", {}, count(head - first + 1));
  return h(
    "a",
    { href, "data-id": log, "aria-current": log === params.log && "true" },
    name(log),
    size,
  );
}

function invitation() {
  const path = `v1/logs/${sampleName("orders").replaceAll("/", "%2F")}/entries`;
  return empty("Choose a log to follow it", samples("This appends to one:", ["-d created", path]));
}

/** @param {AbortSignal} signal @returns {import("./address.js").Screen} */
export function logsScreen(signal) {
  const search = prefixSearch("Search by prefix");
  const [rows, main] = [h("nav", { class: "tree", "aria-label": "Logs" }), h("div")];
  const back = h("a", { class: "back" }, "All logs");
  const scope = new Scope();
  let [prefix, pages] = ["", 1];
  /** @type {string | undefined} */
  let chosen;

  const reload = poll(1000, signal, search.report, async (signal) => {
    const { items, hasMore } = await readPages(pages, async (/** @type {string?} */ after) => {
      const page = await api.listLogs({ prefix, after, limit: 100 }, signal);
      return [page.logs, page.next_after];
    });
    const more = () => {
      pages += 1;
      reload();
    };
    const none =
      items.length === 0 &&
      h("p", { class: "hint" }, prefix ? "No log has this prefix" : "No logs");
    update(rows, items.map(row), none, hasMore && button("Show more", more));
  });

  const side = h(
    "aside",
    {},
    h("header", {}, search.input),
    search.errors,
    h("div", { class: "list" }, rows),
  );
  const element = h("div", { class: "split" }, side, h("section", {}, back, main));
  return {
    element,
    show(params) {
      const { log = "" } = params;
      if (search.show(params) !== prefix) {
        [prefix, pages] = [search.show(params), 1];
        rows.replaceChildren();
      }
      reload();
      back.href = link("logs", { prefix: params.prefix });
      element.classList.toggle("chosen", log !== "");
      if (log === chosen) return;
      chosen = log;
      const life = scope.renew(signal);
      main.replaceChildren(log ? tailPane(log, life) : invitation());
    },
  };
}
