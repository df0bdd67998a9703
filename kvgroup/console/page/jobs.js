// The screen of claimed jobs. A claim lapses without a change, so this polls.

import { keyLink } from "./address.js";
import * as api from "./api.js";
import { h, update } from "./dom.js";
import { bytes, count } from "./format.js";
import { mayWrite } from "./grants.js";
import { poll, readPages } from "./live.js";
import {
  button,
  clock,
  confirm,
  empty,
  name,
  prefixSearch,
  sampleName,
  samples,
  table,
  toast,
} from "./widgets.js";

/** @param {AbortSignal} life @returns {import("./address.js").Screen} */
export function jobsScreen(life) {
  const [content, search] = [h("div"), prefixSearch("Queue, by prefix")];
  let [prefix, pages] = ["", 1];

  /** Whether the token may write, by queue. @type {Map<string, boolean>} */
  const writable = new Map();

  /** The job's folder, or the search if that is longer. @param {api.KeyInfo} job */
  function queueOf({ key }) {
    return key.slice(0, Math.max(prefix.length, key.lastIndexOf("/") + 1)) || key;
  }

  /** @param {api.KeyInfo} job */
  function row(job) {
    const question = [
      "Give ",
      name(job.key),
      " back to its queue? Its worker may still be running it.",
    ];
    const release = () =>
      confirm("Give back", question, async () => {
        await api.releaseClaim(job);
        toast("Given back");
        reload();
      });
    return h(
      "tr",
      { "data-id": job.key },
      h("td", { class: "wide" }, h("a", { href: keyLink(job.key) }, name(job.key))),
      h("td", { class: "number" }, bytes(job.size)),
      h("td", { class: "number" }, count(job.attempts ?? 0)),
      h("td", { class: "number" }, job.claimed_until && clock(job.claimed_until, "left")),
      h("td", { class: "number" }, writable.get(queueOf(job)) && button("Give back", release)),
    );
  }

  const reload = poll(1000, life, search.report, async (signal) => {
    const { items, hasMore } = await readPages(pages, async (/** @type {string?} */ after) => {
      const page = await api.listKeys({ prefix, after, claimed: true, limit: 100 }, signal);
      return [page.keys, page.next_after];
    });
    const more = () => {
      pages += 1;
      reload();
    };
    for (const queue of items.map(queueOf)) {
      if (!writable.has(queue)) writable.set(queue, await mayWrite(queue, life));
    }
    const example = await samples(
      "These push one and claim it:",
      ["-d 'resize a.png'", `v1/keys/${sampleName("jobs/")}`],
      ["-X POST", `v1/claim?prefix=${sampleName("jobs/")}&for=60s`],
    );
    signal.throwIfAborted();
    update(
      content,
      items.length > 0
        ? table(["Job", " Size", " Attempts", " Time left", " "], items.map(row))
        : empty("No job is claimed", example),
      hasMore && button("Show more", more),
    );
  });
  const about = "What workers hold now. Jobs that are waiting are ordinary keys.";
  const title = h("div", {}, h("h2", {}, "Claimed jobs"), h("p", { class: "hint" }, about));
  return {
    element: h(
      "div",
      { class: "page" },
      h("header", {}, title, search.input),
      search.errors,
      content,
    ),
    show(params) {
      [prefix, pages] = [search.show(params), 1];
      content.replaceChildren();
      reload();
    },
  };
}
