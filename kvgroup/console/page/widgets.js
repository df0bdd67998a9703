// The small parts that several screens use.

import { current, link, prefixOf } from "./address.js";
import { h, update } from "./dom.js";
import { duration } from "./format.js";
import { homePrefix, mayWrite, readablePrefixes } from "./grants.js";
import { access, hasStatus, mayHaveApplied, now, token } from "./http.js";
import { partsOf, printable } from "./names.js";

/** @typedef {import("./dom.js").Child} Child */

/** @param {string} label @param {(event: MouseEvent) => unknown} onclick @param {import("./dom.js").Attributes} [more] */
export function button(label, onclick, more) {
  return h("button", { type: "button", "data-id": label, onclick, ...more }, label);
}

/** A key's text, with each byte that is not text set apart. @param {string} key */
export function spelled(key) {
  return partsOf(key).map((it, index) =>
    index % 2 ? h("span", { class: "byte" }, printable(it)) : it,
  );
}

/** A user's text within ours, with its spaces kept and its direction confined. @param {string} text */
export function name(text) {
  return h("bdi", { class: "name" }, spelled(text));
}

/** @param {string} title @param {...(Child | Child[])} content */
export function titled(title, ...content) {
  const attributes = { class: "titled", "aria-label": title, "data-id": title };
  return h("section", attributes, h("h3", {}, title), ...content);
}

/** @param {string} title @param {...(Child | Child[])} more */
export function empty(title, ...more) {
  return h("div", { class: "empty" }, h("h3", {}, title), ...more);
}

/** A name under the token's prefix, as a URL has it. @param {string} name */
export function sampleName(name) {
  return encodeURIComponent(homePrefix() + name).replaceAll("%2F", "/");
}

/** Commands to copy, unless the token may not write.
 * @param {string} intro @param {...[string, string]} commands
 *   curl's options, and the path */
export function samples(intro, ...commands) {
  if (!mayWrite(homePrefix())) return [];
  const credentials = token.get() && '-u ":$TOKEN" ';
  const lines = commands.map(([options, path]) => {
    const url = new URL(path, document.baseURI).href.replaceAll("'", "%27");
    return h("pre", { class: "command" }, `curl ${credentials}${options} '${url}'`);
  });
  return [h("p", {}, intro), ...lines];
}

/** @param {string[]} headings those that start with a space are of numbers @param {HTMLElement[]} rows */
export function table(headings, rows) {
  const cells = headings.map((it) => h("th", { class: it.startsWith(" ") && "number" }, it.trim()));
  return h("table", {}, h("thead", {}, h("tr", {}, cells)), h("tbody", {}, rows));
}

/** @param {unknown} error */
export function sentence(error) {
  const text = error instanceof Error ? error.message : String(error);
  return `${text.charAt(0).toUpperCase()}${text.slice(1)}.`;
}

/** A place for an error, and the function that fills or clears it. */
export function errorBox() {
  const element = h("div", { class: "errors" });
  /** @type {import("./live.js").Report} */
  const report = (error) => {
    const signIn = () => access.dispatchEvent(new Event("unauthorized"));
    const notice = hasStatus(error, 401)
      ? h("p", { class: "notice" }, "This needs a token. ", button("Sign in", signIn))
      : h("p", { class: "notice bad", role: "alert" }, sentence(error));
    update(element, error != null && notice);
  };
  return { element, report };
}

/** Where a user who may not read everything can look. @param {boolean} isRefused */
function grantsNotice(isRefused) {
  const prefixes = readablePrefixes();
  if (!isRefused && prefixes.length < 2) return null;
  const links = prefixes.flatMap((prefix, index) => [
    index > 0 ? ", " : " ",
    h("a", { href: link(current().screen || "keys", { prefix }) }, name(prefix)),
  ]);
  const overview = h("a", { href: link("overview") }, "overview");
  return links.length > 0
    ? h("p", { class: "notice" }, "You may read only under", links)
    : h("p", { class: "notice" }, "Your grants open only the ", overview, ".");
}

/** The search box of a list, with the place for that list's errors. @param {string} label */
export function prefixSearch(label) {
  const input = h("input", {
    type: "search",
    placeholder: label,
    "aria-label": label,
    "aria-keyshortcuts": "/",
    spellcheck: "false",
    autocapitalize: "off",
    oninput() {
      const { screen, params } = current();
      const address = link(screen || "keys", { ...params, prefix: input.value });
      // One search is one step for Back, however many letters it has.
      if (isTyping) location.replace(address);
      else location.assign(address);
      isTyping = true;
    },
    onblur: () => (isTyping = false),
  });
  let isTyping = false;
  const errors = errorBox();
  return {
    input,
    errors: errors.element,
    /** Gives the prefix to list. @param {import("./address.js").Params} params */
    show(params) {
      // While the user types, the address lags behind the box.
      if (input.value !== prefixOf(current().params)) input.value = prefixOf(params);
      return prefixOf(params);
    },
    /** @type {import("./live.js").Report} */
    report(error) {
      if (error && !hasStatus(error, 403)) errors.report(error);
      else update(errors.element, grantsNotice(Boolean(error)));
    },
  };
}

/** @param {number} time @param {string} style */
function relative(time, style) {
  if (style === "left") return duration(time - now());
  const age = duration(now() - time).split(" ")[0];
  return now() - time < 5000 ? "just now" : `${age} ago`;
}

/** A time that keeps counting: as `5m ago`, or as what is left until it.
 * @param {string} time in RFC 3339 @param {"ago" | "left"} style */
export function clock(time, style) {
  const attributes = { datetime: time, title: new Date(time).toString(), "data-style": style };
  return h("time", attributes, relative(Date.parse(time), style));
}

export function advanceClocks() {
  for (const time of document.querySelectorAll("time")) {
    if (time.dataset.style) update(time, relative(Date.parse(time.dateTime), time.dataset.style));
  }
}

/** Says that something was done. @param {string} text */
export function toast(text) {
  const note = h("p", {}, text);
  document.getElementById("toasts")?.replaceChildren(note);
  setTimeout(() => note.remove(), 4000);
}

/** Stands beside the controls that are off until a write has its answer. */
export function underWay() {
  const text = "Waiting for the server. The request is sent, and cannot be cancelled.";
  return h("p", { class: "notice", role: "status" }, text);
}

/**
 * Asks before doing `act`. It cannot be closed while that runs, and stays open if that fails.
 * @param {string} verb @param {Child[]} question @param {() => Promise<void>} act
 * @param {Child} [fields] what else the user may choose
 */
export function confirm(verb, question, act, fields) {
  const [errors, progress] = [errorBox(), h("div")];
  /** @param {unknown} error */
  function report(error) {
    if (hasStatus(error, 412))
      return errors.report("the key has changed meanwhile; look at it again");
    if (!mayHaveApplied(error)) return errors.report(error);
    errors.report("the server did not confirm this, so it may or may not have happened");
    update(cancel, "Close");
  }
  /** @param {boolean} isBusy */
  function setBusy(isBusy) {
    controls.disabled = isBusy;
    update(progress, isBusy && underWay());
  }
  async function proceed() {
    errors.report(null);
    setBusy(true);
    await act().then(() => dialog.close(), report);
    setBusy(false);
    if (dialog.open) cancel.focus();
  }
  const cancel = button("Cancel", () => dialog.close(), { autofocus: true });
  const controls = h(
    "fieldset",
    {},
    fields,
    progress,
    errors.element,
    h("div", { class: "actions" }, cancel, button(verb, proceed, { class: "danger" })),
  );
  const dialog = h("dialog", { "aria-label": verb }, h("p", {}, question), controls);
  dialog.oncancel = (event) => controls.disabled && event.preventDefault();
  // A browser closes a dialog at the second Escape, whatever the page says.
  dialog.onclose = () => (controls.disabled ? dialog.showModal() : dialog.remove());
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
