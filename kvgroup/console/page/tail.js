// The end of one log, as it grows.
//
// It shows a window of entries. While it follows, the window ends at the head, and skips ahead if the
// log grows faster than anyone could read. Going back in the log pauses it.

import * as api from "./api.js";
import { h, update } from "./dom.js";
import { bytes, count } from "./format.js";
import { mayWrite } from "./grants.js";
import { repeat, sleep } from "./live.js";
import { bytesOf, download, valueView } from "./value.js";
import { button, empty, errorBox, sentence, toast } from "./widgets.js";

/** @typedef {{seqno: number, text: string, isWhole: boolean}} Line */

const WINDOW_ENTRIES = 200;
const MAX_ENTRY_CHARS = 2000;

/** @param {api.LogEntry} entry */
function summary(entry) {
  const { value } = entry;
  if (value === undefined) return `(${bytes(bytesOf(entry).length)} that are not text)`;
  return value.length > MAX_ENTRY_CHARS ? `${value.slice(0, MAX_ENTRY_CHARS)}…` : value;
}

/** @param {api.LogEntry} entry @returns {Line} */
function lineOf(entry) {
  const text = summary(entry);
  return { seqno: entry.seqno, text, isWhole: text === entry.value };
}

/** @param {string} log @param {number} seqno @param {AbortSignal} signal */
async function showEntry(log, seqno, signal) {
  const [entry] = (await api.scanLog(log, { from: seqno, limit: 1 }, signal)).entries;
  if (entry?.seqno !== seqno) throw new Error(`the log no longer has entry ${seqno}`);
  const title = `Entry ${seqno}`;
  const dialog = h("dialog", { class: "entry", "aria-label": title });
  dialog.onclose = () => dialog.remove();
  update(
    dialog,
    h("h2", {}, title),
    valueView(entry),
    h(
      "div",
      { class: "actions" },
      button("Download", () => download({ ...entry, key: `${log}-${seqno}` })),
      button("Close", () => dialog.close(), { autofocus: true }),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** @param {boolean | undefined} isClosed */
function absence(isClosed) {
  const closed = "Its name is closed to new entries, until a DELETE with forget=true frees it.";
  if (isClosed) return empty("This log was deleted", h("p", {}, closed));
  if (isClosed === false)
    return empty("This log does not exist", h("p", {}, "Its entries appear here once it does."));
  return empty("This log was deleted, or never started");
}

/** A number gets another entry if its log is forgotten and started again, or the store is restored.
 * @param {string} log @param {Line | undefined} line @param {AbortSignal} signal */
async function isStillThere(log, line, signal) {
  if (!line) return false;
  const { entries } = await api.scanLog(log, { from: line.seqno, limit: 1 }, signal);
  return entries.some((it) => summary(it) === line.text);
}

/** @param {string} log @param {AbortSignal} signal */
export function tailPane(log, signal) {
  /** @type {Line[]} */
  let entries = [];
  /** Where the window ends while it is paused. @type {number | undefined} */
  let pausedAt;
  /** Asked once while the log is absent, since that counts as a failed request.
   * @type {boolean | undefined} */
  let isClosed;
  const [actions, extent, absent] = [
    h("div", { class: "actions" }),
    h("p", { class: "hint" }),
    h("div"),
  ];
  const lines = h("div", { class: "tail", role: "log", "aria-label": "Entries", tabindex: 0 });
  const errors = errorBox();
  // Only scrolling leaves the end: a banner, or a smaller window, does not.
  let isAtEnd = true;
  lines.onscroll = () => (isAtEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40);

  /** @param {number | undefined} end */
  function moveTo(end) {
    pausedAt = end;
    if (end === undefined) isAtEnd = true;
    reload();
  }

  /** @param {Line} line */
  function row({ seqno, text, isWhole }) {
    const open = () => showEntry(log, seqno, signal).catch((error) => toast(sentence(error)));
    const more = !isWhole && button("Show all", open, { class: "quiet" });
    return h("div", { "data-id": seqno }, h("small", {}, String(seqno)), h("bdi", {}, text), more);
  }

  /** @param {api.LogInfo | undefined} info @param {number} oldStart */
  function draw(info, oldStart) {
    update(lines, entries.map(row));
    lines.hidden = !info;
    update(extent, info && `Entries ${count(info.first)} to ${count(info.head)}`);
    const start = entries[0]?.seqno ?? info?.first ?? 0;
    const end = start + entries.length - 1;
    update(
      actions,
      info && [
        button("Earlier", () => moveTo(start - 1), {
          disabled: start <= info.first,
        }),
        button("Later", () => moveTo(Math.min(info.head, end + WINDOW_ENTRIES)), {
          disabled: pausedAt === undefined || end >= info.head,
        }),
        button(
          pausedAt === undefined ? "Pause" : "Follow",
          () => moveTo(pausedAt === undefined ? end : undefined),
          { "data-id": "follow" },
        ),
      ],
    );
    if (pausedAt === undefined ? isAtEnd : start < oldStart) lines.scrollTop = lines.scrollHeight;
    else if (pausedAt !== undefined && start > oldStart) lines.scrollTop = 0;
  }

  const reload = repeat(signal, errors.report, async (signal) => {
    const { logs } = await api.listLogs({ prefix: log, limit: 1 }, signal);
    const info = logs.find((it) => it.name === log);
    const { first = 0, head = -1 } = info ?? {};
    const end = Math.min(head, pausedAt ?? head);
    const start = Math.max(first, end + 1 - WINDOW_ENTRIES);
    const oldStart = entries[0]?.seqno ?? 0;
    let kept = oldStart > start ? [] : entries.filter((it) => it.seqno >= start && it.seqno <= end);
    if (!(await isStillThere(log, kept.at(-1), signal))) kept = [];
    /** @type {number | null} */
    let from = start + kept.length;
    while (from !== null && from <= end) {
      const page = await api.scanLog(log, { from, limit: end + 1 - from }, signal);
      kept.push(...page.entries.map(lineOf));
      from = page.next_from;
    }
    entries = kept;
    errors.report(null);
    draw(info, oldStart);
    if (info) isClosed = undefined;
    else if (mayWrite(log)) isClosed ??= await api.isLogClosed(log, signal);
    update(absent, !info && absence(isClosed));
    await sleep(250, signal);
    // A truncation or a deletion ends no wait, so it is short.
    const next = await api.scanLog(log, { from: head + 1, limit: 1, wait: "5s" }, signal);
    if (next.entries.length > 0) isClosed = undefined;
  });
  const head = h("header", {}, h("h2", { class: "name" }, log), actions);
  return h("article", { class: "log" }, head, extent, errors.element, absent, lines);
}
