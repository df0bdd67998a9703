// The form that edits a draft.
//
// If another write came first, the editor shows it beside the draft, and the user decides. While a
// save is under way the draft is frozen, since a request that has left cannot be called back.

import * as api from "./api.js";
import { diffView } from "./diff.js";
import { h, update } from "./dom.js";
import { attempt, drafts, isChanged, valueOf } from "./draft.js";
import { bytes, plural } from "./format.js";
import { mayHaveApplied } from "./http.js";
import { chosenText, lifetimeChange, lifetimeField, lifetimeText } from "./lifetime.js";
import { poll } from "./live.js";
import { indented, isJson, valueView } from "./value.js";
import { button, clock, confirm, errorBox, name, toast, underWay } from "./widgets.js";

/**
 * @typedef {import("./api.js").KeyInfo} KeyInfo
 * @typedef {import("./draft.js").Draft} Draft
 */

/** How long a conflict is shown before it can be overwritten. So neither a save that is pressed twice,
 * nor one that is pressed as another write arrives, replaces a value that nobody has seen. */
const SETTLE_MS = 1000;
/** Above this length, the remarks and the diff wait for a pause in the typing. */
const MAX_EAGER_CHARS = 20_000;
const PAUSE_MS = 400;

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

/** @param {KeyInfo} entry */
function authorship({ time, by }) {
  return (
    time && h("p", { class: "hint" }, "Written ", clock(time, "ago"), by && [" by ", name(by)])
  );
}

/** @param {string} label @param {HTMLElement} control */
function field(label, control) {
  return h("label", { class: "field" }, h("span", {}, label), control);
}

/**
 * @param {string} id the draft's name in `drafts` @param {Draft} draft
 * @param {AbortSignal} signal @param {(saved: boolean) => void} onClose
 */
export function editor(id, draft, signal, onClose) {
  drafts.set(id, draft);
  /** What the server has in place of the draft's base, if that is known to differ.
   * @type {KeyInfo | null | undefined} */
  let theirs;
  let isSettling = false;
  let [settleTimer, drawTimer] = [0, 0];
  const closed = new AbortController();

  const plain = { spellcheck: "false", autocapitalize: "off", autocomplete: "off" };
  const key = h("input", {
    ...plain,
    value: draft.key,
    required: true,
    placeholder: "app/greeting",
  });
  const text = h("textarea", { ...plain, rows: 14, "aria-label": "Value" }, draft.text);
  const ttl = lifetimeField(draft);
  const picker = h("input", { type: "file", hidden: true });
  const [conflict, other, difference, remarks] = [h("div"), h("div"), h("div"), h("div")];
  const [mine, actions] = [h("h4"), h("fieldset", { class: "actions" })];
  const progress = h("div");
  const errors = errorBox();

  function draw() {
    const { file, base } = draft;
    const isSaving = Boolean(draft.saving);
    const attempts = (theirs === undefined ? base : theirs)?.attempts;
    const notes = [
      remarkOn(draft),
      attempts && `Saving resets this job's ${plural(attempts, "attempt")}.`,
    ];
    text.readOnly = key.readOnly = ttl.input.readOnly = actions.disabled = isSaving;
    ttl.draw();
    update(progress, isSaving && underWay());
    text.hidden = Boolean(file) || base?.value_base64 !== undefined;
    update(
      remarks,
      notes.flatMap((it) => (it ? [h("p", { class: "notice" }, it)] : [])),
    );
    update(mine, theirs ? "Yours" : "Value");
    update(
      actions,
      theirs === undefined
        ? h("button", { class: "primary", title: "Ctrl+Enter" }, "Save")
        : button(theirs ? `Save over version ${theirs.version}` : "Create it again", save, {
            class: "primary",
            title: "Ctrl+Enter",
            "aria-disabled": isSettling && "true",
          }),
      button(theirs === undefined ? "Cancel" : "Discard mine", cancel),
      // One button, so that it keeps the focus.
      file
        ? button("Remove the file", () => choose(undefined), { "data-id": "file" })
        : button("Upload a file", () => picker.click(), { "data-id": "file" }),
      !text.hidden && isJson(draft.text) && button("Indent", indent),
    );

    const what = !theirs
      ? "was deleted, or has expired"
      : base
        ? "was changed by another write"
        : "already exists";
    const message = `This key ${what}. Yours is not saved: merge what you need into it, then save.`;
    update(
      conflict,
      theirs !== undefined && h("p", { class: "notice warn", role: "alert" }, message),
    );
    update(
      other,
      theirs && [
        h("h4", {}, `On the server, version ${theirs.version}`),
        ...valueView(theirs, true),
        authorship(theirs),
        theirLifetime(theirs),
      ],
    );
    update(
      difference,
      theirs && [
        h("h4", {}, "What saving would change"),
        lifetimeChange(lifetimeText(theirs), chosenText(draft)),
        ...(file
          ? [h("p", { class: "hint" }, "The file replaces the value.")]
          : diffView(theirs, valueOf(draft))),
      ],
    );
  }

  /** @param {KeyInfo} entry */
  function theirLifetime(entry) {
    const keep = () => edit({ kept: entry, ttl: "" });
    const offer = button("Keep that lifetime", keep, { disabled: Boolean(draft.saving) });
    const differs = lifetimeText(entry) !== chosenText(draft);
    return h("p", { class: "hint" }, `It ${lifetimeText(entry)}. `, differs && offer);
  }

  /** @param {Partial<Draft>} change */
  function edit(change) {
    if (change.key !== undefined && change.key !== draft.key) theirs = undefined;
    Object.assign(draft, change, { retryId: undefined });
    clearTimeout(drawTimer);
    const isTypingInLargeText =
      document.activeElement === text && draft.text.length > MAX_EAGER_CHARS;
    if (isTypingInLargeText) drawTimer = setTimeout(draw, PAUSE_MS);
    else draw();
  }

  /** @param {KeyInfo | null} found what the server has now */
  function noteConflict(found) {
    const next = found?.version === draft.base?.version ? undefined : found;
    if (next === theirs || (next && next.version === theirs?.version)) return;
    [theirs, isSettling] = [next, true];
    clearTimeout(settleTimer);
    settleTimer = setTimeout(() => {
      isSettling = false;
      draw();
    }, SETTLE_MS);
  }

  /** Keeps a conflict up to date. It polls, since a watch would take one more connection.
   * @param {AbortSignal} signal */
  async function followConflict(signal) {
    const [seen, { key }] = [theirs, draft];
    if (seen === undefined) return;
    const head = await api.readKey(key, { values: false, signal });
    if (head.entry?.version === seen?.version) return;
    const { entry } = await api.readKey(key, { signal });
    if (theirs !== seen || draft.saving) return;
    noteConflict(entry);
    draw();
  }

  function indent() {
    text.value = indented(draft.text);
    edit({ text: text.value });
  }

  /** @param {File | undefined} file */
  function choose(file) {
    picker.value = "";
    if (file && !id && /(^|\/)$/.test(draft.key)) key.value += file.name;
    edit({ file, key: key.value });
  }

  /** @param {boolean} saved */
  function close(saved) {
    if (drafts.get(id) === draft) drafts.delete(id);
    closed.abort();
    onClose(saved);
  }

  function cancel() {
    if (draft.saving) return;
    if (!isChanged(draft) && !draft.mayBeStored) return close(false);
    const doubt = draft.mayBeStored && " An earlier save may be stored, and this does not undo it.";
    confirm("Discard", ["Discard what you have written?", doubt], async () => close(false));
  }

  function save() {
    if (draft.saving || (theirs !== undefined && isSettling)) return;
    draft.saving = attempt(draft, theirs === undefined ? draft.base : theirs);
    void draft.saving.then(({ isStored }) => isStored && toast("Saved"));
    void showOutcome(draft.saving);
  }

  /** @param {Promise<import("./draft.js").Outcome>} saving */
  async function showOutcome(saving) {
    errors.report(null);
    // The button that was pressed is about to be disabled, and would drop the focus.
    if (actions.contains(document.activeElement)) (text.hidden ? ttl.input : text).focus();
    draw();
    const { isStored, error, found } = await saving;
    draft.saving = undefined;
    if (isStored) return close(true);
    if (found !== undefined) noteConflict(found);
    draft.mayBeStored ||= mayHaveApplied(error);
    const unknown =
      "the server did not confirm this, so it may or may not be stored. It is safe to save again";
    errors.report(mayHaveApplied(error) ? unknown : error);
    draw();
  }

  const form = h(
    "form",
    { class: "editor" },
    !id && field("Key", key),
    conflict,
    h("div", { class: "sides" }, other, h("div", {}, mine, text, remarks)),
    difference,
    h("footer", {}, ttl.element, progress, errors.element, actions),
    picker,
  );
  form.oninput = () => edit({ key: key.value, text: text.value });
  picker.onchange = () => choose(picker.files?.[0]);
  form.onkeydown = (event) => {
    if (event.isComposing) return;
    if (event.key === "Escape") cancel();
    else if (event.key !== "Enter") return;
    else if (event.ctrlKey || event.metaKey) {
      if (!event.repeat && form.reportValidity()) save();
    } else if (event.target === key) (text.hidden ? ttl.input : text).focus();
    else return;
    event.preventDefault();
  };
  form.onsubmit = (event) => {
    event.preventDefault();
    // Enter in a field never overwrites another's write.
    if (theirs === undefined) save();
  };
  poll(500, AbortSignal.any([signal, closed.signal]), () => {}, followConflict);
  if (draft.saving) void showOutcome(draft.saving);
  else draw();
  queueMicrotask(() => {
    key.setSelectionRange(key.value.length, key.value.length);
    const first = !id ? key : text.hidden ? actions.querySelector("[data-id=file]") : text;
    if (first instanceof HTMLElement) first.focus();
  });
  return form;
}
