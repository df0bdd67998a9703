// How long a key lives: saying it, and choosing it for a write.
//
// A put replaces the key's deadline or lease, so every write states one. It is the one that the
// user's field shows, whatever has become of the key meanwhile.

import { h, update } from "./dom.js";
import { now } from "./http.js";

/**
 * @typedef {import("./api.js").KeyInfo} KeyInfo
 * @typedef {object} Choice
 * @property {string} ttl As typed.
 * @property {KeyInfo | null} kept The version whose lifetime applies while nothing is typed.
 */

const CURE = "under Expires in, give a time or never";

/** The lifetime that the user chose cannot be given to the key. */
export class LifetimeError extends Error {
  /** @param {string} cause */
  constructor(cause) {
    super(`${cause}; ${CURE}`);
  }
}

/** Words that follow "The key". @param {KeyInfo | null} entry */
export function lifetimeText(entry) {
  if (entry?.lease !== undefined) return `ends with lease ${entry.lease}`;
  if (!entry?.expires_at) return "never expires";
  const verb = Date.parse(entry.expires_at) > now() ? "expires" : "expired";
  return `${verb} at ${new Date(entry.expires_at).toLocaleString()}`;
}

/** @param {Choice} choice */
export function chosenText({ ttl, kept }) {
  const typed = ttl.trim();
  if (typed === "") return lifetimeText(kept);
  return typed === "never" ? lifetimeText(null) : `expires in ${typed}`;
}

/** The line of a diff for the lifetime, if that differs. @param {string} old @param {string} next */
export function lifetimeChange(old, next) {
  const change = [h("span", {}, old), " → ", h("b", {}, next)];
  return old !== next && h("p", { class: "notice lifetime" }, "Lifetime: ", change);
}

/** @param {Choice} choice @returns {import("./api.js").Lifetime} */
export function lifetimeQuery({ ttl, kept }) {
  const typed = ttl.trim();
  if (typed !== "") return typed === "never" ? {} : { ttl: typed };
  if (!kept?.expires_at) return { lease: kept?.lease };
  const leftMs = Math.round(Date.parse(kept.expires_at) - now());
  if (leftMs <= 0) throw new LifetimeError(`the deadline of version ${kept.version} has passed`);
  return { ttl: `${leftMs}ms` };
}

/** The field that edits `choice`. Call `draw` after changing that. @param {Choice} choice */
export function lifetimeField(choice) {
  const input = h("input", {
    spellcheck: "false",
    autocapitalize: "off",
    autocomplete: "off",
    size: 14,
  });
  const hint = h("span", { class: "hint" });
  function draw() {
    const { ttl, kept } = choice;
    if (input.value !== ttl) input.value = ttl;
    input.placeholder = kept?.lease ? "with its lease" : kept?.expires_at ? "as before" : "never";
    update(hint, `The key ${chosenText(choice)}. Type 30s, 2h, 7d or never to change that.`);
  }
  input.oninput = () => {
    choice.ttl = input.value;
    draw();
  };
  draw();
  const label = h("label", { class: "field" }, h("span", {}, "Expires in"), input);
  return { element: h("div", { class: "inline" }, label, hint), input, draw };
}
