// Showing a value: as JSON, as text, or as bytes. The server has already told text from the rest.

import { h } from "./dom.js";
import * as format from "./format.js";
import { printable } from "./names.js";

/** @typedef {import("./api.js").Payload} Payload */

const MAX_SHOWN_CHARS = 200_000;
const MAX_SHOWN_BYTES = 4096;
/** Indentation makes deeper JSON grow with the square of its length. */
const MAX_INDENT = 32;
const BYTE_ORDER_MARK = /^\ufeff/;

/** @param {Payload} payload */
export function bytesOf({ value, value_base64 = "" }) {
  if (value !== undefined) return new TextEncoder().encode(value);
  const binary = atob(value_base64);
  return new Uint8Array(binary.length).map((_, index) => binary.charCodeAt(index));
}

/** @param {string} text */
export function isJson(text) {
  try {
    return /^\s*[{[]/.test(text) && Boolean(JSON.parse(text.replace(BYTE_ORDER_MARK, "")));
  } catch {
    return false;
  }
}

/** Splits JSON, which may end anywhere, into tokens and runs of white space. Strings are scanned by
 * hand, since a regular expression overflows its stack on a long one. @param {string} json */
function* tokens(json) {
  const pattern = /\s+|\{\s*\}|\[\s*\]|["{}[\],:]|[^\s"{}[\],:]+/y;
  for (let start = 0, end; start < json.length; start = end) {
    pattern.lastIndex = start;
    pattern.test(json);
    end = pattern.lastIndex;
    if (json[start] === '"') {
      while (end < json.length && json[end] !== '"') end += json[end] === "\\" ? 2 : 1;
      end += 1;
    }
    yield json.slice(start, end);
  }
}

/** Changes only white space. Parsing and printing would round large numbers and reorder members.
 * @param {string} json @param {number} [enough] a length at which it may stop */
export function indented(json, enough = Infinity) {
  let [text, depth] = [BYTE_ORDER_MARK.exec(json)?.[0] ?? "", 0];
  const newLine = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  for (const token of tokens(json)) {
    if (text.length > enough) break;
    if (/^\s/.test(token)) continue;
    const opens = token === "{" || token === "[";
    const closes = token === "}" || token === "]";
    depth += Number(opens) - Number(closes);
    if (closes) text += newLine() + token;
    else if (opens || token === ",") text += token + newLine();
    else text += token === ":" ? ": " : token;
  }
  return text;
}

/** @param {string} json */
function highlighted(json) {
  return [...tokens(json)].map((token, index, all) => {
    if (/^[\s{}[\],:]/.test(token)) return token;
    const kind = all[index + 1] === ":" ? "member" : token.startsWith('"') ? "string" : "literal";
    return h("span", { class: kind }, token);
  });
}

/** @param {Uint8Array} bytes */
function hexDump(bytes) {
  const lines = [];
  for (let offset = 0; offset < bytes.length; offset += 16) {
    const row = [...bytes.subarray(offset, offset + 16)];
    const hex = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const ascii = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : "."));
    lines.push(`${offset.toString(16).padStart(4, "0")}  ${hex.padEnd(47)}  ${ascii.join("")}`);
  }
  return lines.join("\n");
}

/** @param {Payload} payload @param {boolean} [raw] whether to leave JSON as it was written */
export function valueView(payload, raw) {
  const cut = (/** @type {string} */ shown) =>
    h("p", { class: "hint" }, `This is the first ${shown}. A download has all of it.`);
  if (payload.value === undefined) {
    const bytes = bytesOf(payload);
    const dump = h(
      "pre",
      { class: "value binary", tabindex: 0 },
      hexDump(bytes.subarray(0, MAX_SHOWN_BYTES)),
    );
    return [dump, bytes.length > MAX_SHOWN_BYTES && cut(format.bytes(MAX_SHOWN_BYTES))];
  }
  if (payload.value === "") return [h("p", { class: "hint" }, "The value is empty.")];
  const asJson = !raw && isJson(payload.value);
  const text = asJson ? indented(payload.value, MAX_SHOWN_CHARS) : payload.value;
  const shown = text.slice(0, MAX_SHOWN_CHARS);
  return [
    h("pre", { class: "value" }, asJson ? highlighted(shown) : shown),
    text.length > shown.length && cut(format.plural(MAX_SHOWN_CHARS, "character")),
  ];
}

/** @param {Payload & {key: string}} entry */
export function download(entry) {
  const url = URL.createObjectURL(new Blob([bytesOf(entry)], { type: "application/octet-stream" }));
  h("a", {
    href: url,
    download: printable(entry.key).split("/").findLast(Boolean) ?? "value",
  }).click();
  setTimeout(() => URL.revokeObjectURL(url), 60_000);
}
