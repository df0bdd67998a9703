// The difference between two values, line by line.

import { h } from "./dom.js";
import { plural } from "./format.js";
import { indented, isJson, valueView } from "./value.js";

/**
 * @typedef {import("./api.js").Payload} Payload
 * @typedef {{kind: "same" | "del" | "ins", text: string}} Line
 */

/** Past this many pairs of lines, all between the common start and end counts as replaced. */
const MAX_PAIRS = 4_000_000;
const MAX_ROWS = 2000;
/** Each mark is an element, and a line may have a thousand. */
const MAX_MARKED_ROWS = 200;
const MAX_LINE_CHARS = 2000;
const CONTEXT_LINES = 4;
const CONTEXT_CHARS = 100;

/** By the longest common subsequence. @param {string[]} old @param {string[]} now */
export function compare(old, now) {
  const shorter = Math.min(old.length, now.length);
  let [head, tail] = [0, 0];
  while (head < shorter && old[head] === now[head]) head += 1;
  while (head + tail < shorter && old.at(-1 - tail) === now.at(-1 - tail)) tail += 1;
  const [a, b] = [old.slice(head, old.length - tail), now.slice(head, now.length - tail)];

  const width = b.length + 1;
  const lengths = new Uint16Array(a.length * b.length > MAX_PAIRS ? 0 : (a.length + 1) * width);
  /** How many lines `a` from `i` on and `b` from `j` on have in common. */
  const common = (/** @type {number} */ i, /** @type {number} */ j) => lengths[i * width + j] ?? 0;
  for (let i = a.length - 1; i >= 0 && lengths.length > 0; i -= 1) {
    for (let j = b.length - 1; j >= 0; j -= 1) {
      lengths[i * width + j] =
        a[i] === b[j] ? common(i + 1, j + 1) + 1 : Math.max(common(i + 1, j), common(i, j + 1));
    }
  }

  /** @type {Line[]} */
  const lines = [];
  const add = (/** @type {Line["kind"]} */ kind, text = "") => lines.push({ kind, text });
  old.slice(0, head).forEach((text) => add("same", text));
  for (let [i, j] = [0, 0]; i < a.length || j < b.length; j += 1) {
    while (
      i < a.length &&
      a[i] !== b[j] &&
      (j === b.length || common(i + 1, j) >= common(i, j + 1))
    ) {
      add("del", a[i++]);
    }
    if (j < b.length) add(a[i] === b[j] ? "same" : "ins", b[j]);
    if (a[i] === b[j]) i += 1;
  }
  old.slice(old.length - tail).forEach((text) => add("same", text));
  return lines;
}

/** Pairs removed lines with those that took their place, both ways. @param {Line[]} lines */
function counterparts(lines) {
  /** @type {Map<Line, Line>} */
  const pairs = new Map();
  let removed = 0;
  for (const [index, line] of lines.entries()) {
    const old = lines[removed];
    if (line.kind === "same") removed = index + 1;
    else if (line.kind === "ins" && old?.kind === "del") {
      pairs.set(old, line).set(line, old);
      removed += 1;
    }
  }
  return pairs;
}

/** Of a long line, the part where it first differs from `other`. @param {string} text */
function excerpt(text, other = "") {
  if (text.length <= MAX_LINE_CHARS) return text;
  let same = 0;
  while (same < text.length && text[same] === other[same]) same += 1;
  const start = Math.max(0, same - CONTEXT_CHARS);
  const end = start + MAX_LINE_CHARS;
  return `${start > 0 ? "…" : ""}${text.slice(start, end)}${end < text.length ? "…" : ""}`;
}

/** A changed line, with marks on the white space and on the characters that have no shape.
 * @param {string} text */
function marked(text) {
  return text.split(/( +|\t|[\p{Z}\p{Cf}])/u).map((part, index) => {
    if (index % 2 === 0) return part;
    if (part.startsWith(" ")) return h("span", { class: "spaces" }, part);
    const code = part.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0");
    return h("span", part === "\t" ? { class: "tab" } : { "data-code": `U+${code}` }, part);
  });
}

/** @param {Line[]} lines */
function rows(lines) {
  const pairs = counterparts(lines);
  const shown = [];
  let skipped = 0;
  const gap = () => h("div", { class: "gap" }, `${plural(skipped, "unchanged line")}`);
  const isNearChange = new Uint8Array(lines.length);
  lines.forEach(({ kind }, index) => {
    if (kind !== "same")
      isNearChange.fill(1, Math.max(0, index - CONTEXT_LINES), index + CONTEXT_LINES + 1);
  });
  for (const [index, line] of lines.entries()) {
    if (!isNearChange[index]) {
      skipped += 1;
      continue;
    }
    if (shown.length >= MAX_ROWS) return [...shown, h("div", { class: "gap" }, "and more")];
    if (skipped > 0) shown.push(gap());
    skipped = 0;
    const cut = excerpt(line.text, pairs.get(line)?.text).replaceAll("\r", "␍");
    if (line.kind === "same") shown.push(h("div", {}, cut));
    else shown.push(h(line.kind, {}, shown.length < MAX_MARKED_ROWS ? marked(cut) : cut));
  }
  return skipped > 0 ? [...shown, gap()] : shown;
}

/** @param {Payload | null} before @param {Payload | null} after `null` where there is no key */
export function diffView(before, after) {
  if (before?.value === after?.value && before?.value_base64 === after?.value_base64) {
    return [
      h("p", { class: "hint" }, "The value is the same."),
      ...(after ? valueView(after) : []),
    ];
  }
  if (before?.value_base64 !== undefined || after?.value_base64 !== undefined) {
    const side = (/** @type {string} */ title, /** @type {Payload | null} */ payload) =>
      payload ? [h("h4", {}, title), ...valueView(payload)] : [];
    return [...side("Before", before), ...side("After", after)];
  }
  const stored = [before?.value, after?.value];
  const laidOut =
    stored.some(isOneLine) &&
    stored.every((it) => it === undefined || isJson(it)) &&
    stored.map((text) => text && indented(text));
  // If only the layout has changed, that is what there is to show.
  const texts = laidOut && laidOut[0] !== laidOut[1] ? laidOut : stored;
  const [old = [], now = []] = texts.map((text) => text?.split("\n"));
  const hint = texts !== stored && h("p", { class: "hint" }, "The JSON is indented for this diff.");
  return [h("div", { class: "diff" }, rows(compare(old, now))), hint];
}

/** @param {string | undefined} text */
function isOneLine(text) {
  return text !== undefined && !text.trim().includes("\n");
}
