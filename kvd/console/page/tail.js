// The end of one log, as it grows.
//
// It shows a window of entries. While it follows, the window ends at the head, and skips ahead if the
// log grows faster than anyone could read. Going back in the log pauses it.

import * as api from "./api.js";
import { h, update } from "./dom.js";
import { bytes, count } from "./format.js";
import { repeat, sleep } from "./live.js";
import { bytesOf } from "./value.js";
import { button, empty, errorBox } from "./widgets.js";

const WINDOW_ENTRIES = 200;
const MAX_ENTRY_CHARS = 2000;

/** @param {api.LogEntry} entry */
function summary(entry) {
  const { value } = entry;
  if (value === undefined) return `(${bytes(bytesOf(entry).length)} that are not text)`;
  return value.length > MAX_ENTRY_CHARS ? `${value.slice(0, MAX_ENTRY_CHARS)}…` : value;
}

/** @param {string} log @param {AbortSignal} signal */
export function tailPane(log, signal) {
  /** @type {{seqno: number, text: string}[]} */
  let entries = [];
  /** Where the window starts while it is paused. @type {number | undefined} */
  let pausedAt;
  const [actions, extent, absent] = [
    h("div", { class: "actions" }),
    h("p", { class: "hint" }),
    h("div"),
  ];
  const lines = h("div", { class: "tail", role: "log", "aria-label": "Entries", tabindex: 0 });
  const errors = errorBox();

  /** @param {number | undefined} start */
  function moveTo(start) {
    pausedAt = start;
    if (start === undefined) lines.scrollTop = lines.scrollHeight;
    reload();
  }

  /** @param {api.LogInfo | undefined} info */
  function draw(info) {
    const isAtEnd = lines.scrollHeight - lines.scrollTop - lines.clientHeight < 40;
    const row = (/** @type {typeof entries[0]} */ { seqno, text }) =>
      h("div", { "data-id": seqno }, h("small", {}, String(seqno)), h("bdi", {}, text));
    update(lines, entries.map(row));
    lines.hidden = !info;

    update(
      absent,
      !info &&
        empty("This log does not exist", h("p", {}, "Its entries appear here once it does.")),
    );
    update(extent, info && `Entries ${count(info.first)} to ${count(info.head)}`);
    const [start = 0, end = 0] = [entries[0]?.seqno, entries.at(-1)?.seqno];
    update(
      actions,
      info && [
        button("Earlier", () => moveTo(Math.max(0, start - WINDOW_ENTRIES)), {
          disabled: start <= info.first,
        }),
        button("Later", () => moveTo(end + 1), {
          disabled: pausedAt === undefined || end >= info.head,
        }),
        button(
          pausedAt === undefined ? "Pause" : "Follow",
          () => moveTo(pausedAt === undefined ? start : undefined),
          { "data-id": "follow" },
        ),
      ],
    );
    if (isAtEnd && pausedAt === undefined) lines.scrollTop = lines.scrollHeight;
  }

  const reload = repeat(signal, errors.report, async (signal) => {
    const { logs } = await api.listLogs({ prefix: log, limit: 1 }, signal);
    const info = logs.find((it) => it.name === log);
    const { first = 0, head = -1 } = info ?? {};
    const start = Math.max(first, pausedAt ?? head + 1 - WINDOW_ENTRIES);
    const end = Math.min(head, start + WINDOW_ENTRIES - 1);
    const kept =
      (entries[0]?.seqno ?? 0) > start
        ? []
        : entries.filter((it) => it.seqno >= start && it.seqno <= end);
    /** @type {number | null} */
    let from = start + kept.length;
    while (from !== null && from <= end) {
      const page = await api.scanLog(log, { from, limit: end + 1 - from }, signal);
      kept.push(...page.entries.map((entry) => ({ seqno: entry.seqno, text: summary(entry) })));
      from = page.next_from;
    }
    entries = kept;
    errors.report(null);
    draw(info);
    await sleep(250, signal);
    // A truncation or a deletion ends no wait, so it is short.
    await api.scanLog(log, { from: head + 1, limit: 1, wait: "5s" }, signal);
  });
  const head = h("header", {}, h("h2", { class: "name" }, log), actions);
  return h("article", { class: "log" }, head, extent, errors.element, absent, lines);
}
