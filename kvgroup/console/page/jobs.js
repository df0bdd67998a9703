// The screen of jobs: each queue's backlog, and the jobs that are claimed or delayed. A claim lapses
// without a change, so this polls.

import { keyLink, link } from "./address.js";
import * as api from "./api.js";
import { restAfter } from "./counts.js";
import { h, update } from "./dom.js";
import { bytes, count } from "./format.js";
import { homePrefix, mayWrite } from "./grants.js";
import { poll, readPages, repeat, sleep } from "./live.js";
import { textStart } from "./names.js";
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
  titled,
  toast,
} from "./widgets.js";

/** The end of a key that a push has made. */
const PUSHED = /\d{16}-\d{3}$/;
const MAX_QUEUES = 20;

/** @param {string} key */
function folderOf(key) {
  return key.slice(0, textStart(key).lastIndexOf("/") + 1);
}

/**
 * The server does not know queues from other keys. So a queue is the search if it ends in a
 * separator, and a folder with a job that is claimed, delayed or was pushed.
 * @param {string} prefix @param {api.KeyInfo[]} held @param {AbortSignal} signal
 */
async function readQueues(prefix, held, signal) {
  const all = await api.usage({ prefix, delimiter: "/", limit: 1000 }, signal);
  const ends = [all, ...all.prefixes].flatMap((it) => [it.oldest?.key ?? "", it.newest?.key ?? ""]);
  const jobs = [...held.map((it) => it.key), ...ends.filter((it) => PUSHED.test(it))];
  const names = new Set(jobs.map(folderOf).filter((it) => it && it.startsWith(prefix)));
  if (prefix !== homePrefix() && /[^\p{L}\p{N}]$/u.test(prefix)) names.add(prefix);
  const queues = [];
  for (const prefix of [...names].sort().slice(0, MAX_QUEUES)) {
    const folder = all.prefixes.find((it) => it.prefix === prefix);
    queues.push(folder ?? { ...(await api.usage({ prefix, limit: 1 }, signal)), prefix });
  }
  return { queues, hasMore: names.size > MAX_QUEUES, keys: all.keys };
}

/** @param {api.Count & {prefix: string}} queue */
function queueRow({ prefix, keys, claimed, delayed, oldest }) {
  const figures = [keys - claimed - delayed, claimed, delayed];
  const age = oldest?.time ? clock(oldest.time, "ago") : "Show";
  return h(
    "tr",
    { "data-id": prefix },
    h("td", { class: "wide" }, h("a", { href: link("keys", { prefix }) }, name(prefix))),
    figures.map((it) => h("td", { class: "number" }, count(it))),
    h("td", { class: "number" }, oldest && h("a", { href: keyLink(oldest.key) }, age)),
  );
}

/** @param {api.KeyInfo} job @param {...import("./dom.js").Child} more */
function jobRow({ key, size }, ...more) {
  return h(
    "tr",
    { "data-id": key },
    h("td", { class: "wide" }, h("a", { href: keyLink(key) }, name(key))),
    [bytes(size), ...more].map((it) => h("td", { class: "number" }, it)),
  );
}

/** @param {api.KeyInfo} job */
function timeLeft({ claimed_until }) {
  return claimed_until && clock(claimed_until, "left");
}

function noJobs() {
  const example = samples(
    "These push one and claim it:",
    ["-d 'resize a.png'", `v1/keys/${sampleName("jobs/")}`],
    ["-X POST", `v1/claim?prefix=${sampleName("jobs/")}&for=60s`],
  );
  return empty("No job is claimed", example);
}

/** @param {AbortSignal} life @returns {import("./address.js").Screen} */
export function jobsScreen(life) {
  const [backlog, content, search] = [h("div"), h("div"), prefixSearch("Queue, by prefix")];
  let [prefix, pages] = ["", 1];
  /** @type {api.KeyInfo[]} */
  let held = [];

  /** @param {api.KeyInfo} job */
  function claimedRow(job) {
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
        recount();
      });
    const action = mayWrite(job.key) && button("Give back", release);
    return jobRow(job, count(job.attempts ?? 0), timeLeft(job), action);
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
    if (held.length === 0 && items.length > 0) recount();
    held = items;
    const claimed = items.filter((it) => it.attempts).map(claimedRow);
    const delayed = items.filter((it) => !it.attempts).map((it) => jobRow(it, timeLeft(it)));
    update(
      content,
      claimed.length > 0 &&
        titled("Claimed", table(["Job", " Size", " Attempts", " Time left", " "], claimed)),
      delayed.length > 0 && titled("Delayed", table(["Job", " Size", " Due in"], delayed)),
      items.length === 0 && noJobs(),
      hasMore && button("Show more", more),
    );
  });
  // The list reports what is wrong.
  const ignore = () => {};
  const recount = repeat(life, ignore, async (signal) => {
    const { queues, hasMore, keys } = await readQueues(prefix, held, signal);
    const headings = ["Queue", " Waiting", " Claimed", " Delayed", " Oldest job"];
    const cut = hasMore && h("p", { class: "hint" }, "There are more. Search for them by prefix.");
    update(
      backlog,
      queues.length > 0 && titled("Backlog", table(headings, queues.map(queueRow)), cut),
    );
    await sleep(restAfter(keys), signal);
  });

  const about = "A queue is the keys under a prefix. Search for one that is not shown.";
  const title = h("div", {}, h("h2", {}, "Jobs"), h("p", { class: "hint" }, about));
  const head = h("header", {}, title, search.input);
  return {
    element: h("div", { class: "page" }, head, search.errors, backlog, content),
    show(params) {
      [prefix, pages, held] = [search.show(params), 1, []];
      backlog.replaceChildren();
      content.replaceChildren();
      reload();
      recount();
    },
  };
}
