// Writing a value, as a compare-and-set.
//
// An edit is a draft that knows the version it started from, and is saved only over that version. If
// another write came first, the editor shows it beside the draft, and the user decides. A draft
// outlives its editor, so leaving the key or signing in again loses nothing.

import * as api from "./api.js";
import { diffView } from "./diff.js";
import { h, update } from "./dom.js";
import { bytes } from "./format.js";
import { hasStatus, now } from "./http.js";
import { bytesOf, indented, isJson, valueView } from "./value.js";
import { button, confirm, errorBox, toast } from "./widgets.js";

/**
 * @typedef {object} Draft
 * @property {string} key
 * @property {api.KeyInfo | null} base What it replaces: `null` for a key that is to be created.
 * @property {string} text
 * @property {File} [file] Stored in place of the text.
 * @property {string} ttl As typed. Empty keeps the lifetime that the key has.
 */

/** By key, and under the empty name for a new one. @type {Map<string, Draft>} */
export const drafts = new Map();

/** A text area has only LF. @param {api.KeyInfo | null} entry */
function editable(entry) {
  return entry?.value?.replace(/\r\n?/g, "\n") ?? "";
}

/** @param {string} key @param {api.KeyInfo | null} base @returns {Draft} */
export function draftOf(key, base) {
  return { key, base, text: editable(base), ttl: "" };
}

/** @param {Draft} draft */
export function isChanged({ base, text, file }) {
  return Boolean(file) || text !== editable(base);
}

/** What to store, with the line ends that the value had.
 * @param {Draft} draft @returns {api.Payload} */
function valueOf({ base, text }) {
  if (base && text === editable(base)) return base;
  return { value: base?.value?.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text };
}

/** A plain put would make the key permanent. @param {api.KeyInfo | null} entry @returns {api.Lifetime} */
export function lifetimeOf(entry) {
  if (!entry?.expires_at) return { lease: entry?.lease };
  return { ttl: `${Math.max(1, Math.round(Date.parse(entry.expires_at) - now()))}ms` };
}

/** @param {Draft} draft @param {api.KeyInfo | null} base */
function store(draft, base) {
  const ttl = draft.ttl.trim();
  const lifetime = ttl === "" ? lifetimeOf(base) : ttl === "never" ? {} : { ttl };
  const body = draft.file ?? new Blob([bytesOf(valueOf(draft))]);
  return api.putKey(draft.key, body, base?.version ?? null, lifetime);
}

/** What to tell the user of the value that would be stored. @param {Draft} draft */
function remarkOn({ base, text, file }) {
  if (file) return `The value will be the file ${file.name}, of ${bytes(file.size)}.`;
  if (base?.value_base64 !== undefined)
    return "This value is not text. Upload a file to replace it.";
  const old = base?.value ?? "";
  if (isJson(old) && !isJson(text)) return "This was JSON, and now it is not.";
  const hasMixedEnds = old.includes("\r") && /\r(?!\n)|(?<!\r)\n/.test(old);
  return hasMixedEnds && "This value mixes line ends. An edit makes them alike.";
}

/** @param {string} label @param {HTMLElement} control */
function field(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/**
 * @param {string} id the draft's name in `drafts` @param {Draft} draft
 * @param {(saved: boolean) => void} onClose
 */
export function editor(id, draft, onClose) {
  drafts.set(id, draft);
  /** What the server has in place of the draft's base, if that is known to differ.
   * @type {api.KeyInfo | null | undefined} */
  let theirs;

  const plain = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };
  const key = h("input", {
    ...plain,
    value: draft.key,
    required: true,
    placeholder: "app/greeting",
  });
  const text = h("textarea", { ...plain, rows: 14, "aria-label": "Value" }, draft.text);
  const kept = draft.base?.lease
    ? "with its lease"
    : draft.base?.expires_at
      ? "as before"
      : "never";
  const ttl = h("input", { ...plain, value: draft.ttl, placeholder: kept, size: 12 });
  const picker = h("input", { type: "file", hidden: true });
  const [conflict, other, difference, remarks] = [h("div"), h("div"), h("div"), h("div")];
  const [mine, actions] = [h("h4"), h("div", { class: "actions" })];
  const errors = errorBox();

  function draw() {
    const { file, base } = draft;
    const remark = remarkOn(draft);
    text.hidden = Boolean(file) || base?.value_base64 !== undefined;
    update(remarks, remark && h("p", { class: "notice" }, remark));
    update(mine, theirs ? "Yours" : "Value");
    update(
      actions,
      theirs === undefined
        ? h("button", { class: "primary", title: "Ctrl+Enter" }, "Save")
        : overwriteButton(theirs),
      button(theirs === undefined ? "Cancel" : "Discard mine", cancel),
      // One button, so that it keeps the focus.
      file
        ? button("Remove the file", () => choose(undefined), { "data-id": "file" })
        : button("Upload a file", () => picker.click(), { "data-id": "file" }),
      !text.hidden && isJson(draft.text) && button("Indent", indent),
    );

    const what = !theirs ? "deleted" : base ? "changed" : "created";
    const message = `This key was ${what} by another write. Yours is not saved: merge what you need into it, then save.`;
    update(
      conflict,
      theirs !== undefined && h("p", { class: "notice warn", role: "alert" }, message),
    );
    update(
      other,
      theirs && [
        h("h4", {}, `On the server, version ${theirs.version}`),
        ...valueView(theirs, true),
      ],
    );
    update(
      difference,
      theirs &&
        !file && [h("h4", {}, "What saving would change"), ...diffView(theirs, valueOf(draft))],
    );
  }

  /** It submits no form and ignores a double click, so saving twice in haste overwrites nothing.
   * @param {api.KeyInfo | null} entry */
  function overwriteButton(entry) {
    const label = entry ? `Save over version ${entry.version}` : "Create it again";
    return button(label, ({ detail }) => detail < 2 && save(entry), { class: "primary" });
  }

  function indent() {
    text.value = draft.text = indented(draft.text);
    draw();
  }

  /** @param {File | undefined} file */
  function choose(file) {
    draft.file = file;
    picker.value = "";
    if (file && !id && /(^|\/)$/.test(draft.key)) key.value = draft.key += file.name;
    draw();
  }

  /** @param {boolean} saved */
  function close(saved) {
    drafts.delete(id);
    onClose(saved);
  }

  function cancel() {
    if (isChanged(draft))
      confirm("Discard", ["Discard what you have written?"], async () => close(false));
    else close(false);
  }

  /** @param {api.KeyInfo | null} base @returns {Promise<boolean>} whether the draft is stored */
  async function attempt(base) {
    try {
      await store(draft, base);
      return true;
    } catch (error) {
      if (!hasStatus(error, 412)) throw error;
      theirs = (await api.readKey(draft.key)).entry;
      // The other write may be an earlier attempt at this one, whose answer was lost.
      return !text.hidden && !draft.ttl && theirs?.value === valueOf(draft).value;
    }
  }

  /** @param {api.KeyInfo | null} base */
  async function save(base) {
    // What was typed while a save is under way would be lost.
    if (text.readOnly) return;
    text.readOnly = key.readOnly = true;
    errors.report(null);
    const isStored = await attempt(base).catch((error) => {
      const unknown =
        "the server did not answer, so this may not be stored. It is safe to save again";
      errors.report(hasStatus(error, 0, 502, 504) ? unknown : error);
    });
    text.readOnly = key.readOnly = false;
    if (!isStored) return draw();
    toast("Saved");
    close(true);
  }

  const form = h(
    "form",
    { class: "editor" },
    !id && field("Key", key),
    conflict,
    h("div", { class: "sides" }, other, h("div", {}, mine, text, remarks)),
    difference,
    h(
      "div",
      { class: "inline" },
      field("Expires in", ttl),
      h("span", { class: "hint" }, "such as 30s, 2h or 7d, or never"),
    ),
    errors.element,
    actions,
    picker,
  );
  form.oninput = ({ target }) => {
    if (target === key) theirs = undefined;
    Object.assign(draft, { key: key.value, text: text.value, ttl: ttl.value });
    draw();
  };
  picker.onchange = () => choose(picker.files?.[0]);
  form.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) form.requestSubmit();
    else if (event.key === "Escape") cancel();
    else return;
    event.preventDefault();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    void save(draft.base);
  };
  draw();
  queueMicrotask(() => {
    key.setSelectionRange(key.value.length, key.value.length);
    const first = !id ? key : text.hidden ? actions.querySelector("[data-id=file]") : text;
    if (first instanceof HTMLElement) first.focus();
  });
  return form;
}
