// One key: its value or its history, and the way to change it.

import { keyLink, link } from "./address.js";
import * as api from "./api.js";
import { h, update } from "./dom.js";
import { draftOf, drafts } from "./draft.js";
import { editor } from "./editor.js";
import { bytes } from "./format.js";
import { mayWrite } from "./grants.js";
import { History } from "./history.js";
import { now } from "./http.js";
import { follow } from "./live.js";
import { textStart } from "./names.js";
import { download, isJson, valueView } from "./value.js";
import { button, clock, confirm, empty, errorBox, name, spelled, toast } from "./widgets.js";

/** The key, with each folder as a link to it. @param {string} key */
function breadcrumbs(key) {
  let prefix = "";
  const folders = textStart(key).match(/[^/]*\//g) ?? [];
  const links = folders.map((part) => {
    prefix += part;
    return prefix === key ? part : h("a", { href: link("keys", { prefix }) }, part);
  });
  return h("h2", { class: "name" }, links, spelled(key.slice(prefix.length)));
}

/** @param {api.KeyInfo} entry */
function runningClaim({ claimed_until }) {
  return claimed_until !== undefined && Date.parse(claimed_until) > now() && claimed_until;
}

/** @param {api.KeyInfo} entry */
function facts(entry) {
  const { version, size, expires_at, lease, attempts, time, by } = entry;
  /** @param {string} term @param {string | Node} value */
  const fact = (term, value) => h("div", {}, h("dt", {}, term), h("dd", {}, value));
  const claimEnd = runningClaim(entry);
  return [
    fact("Version", String(version)),
    fact("Size", bytes(size)),
    time && fact("Written", clock(time, "ago")),
    by && fact("By", name(by)),
    expires_at && fact("Expires in", clock(expires_at, "left")),
    lease !== undefined && fact("Lease", h("a", { href: link("leases") }, String(lease))),
    claimEnd && fact(attempts ? "Claimed for" : "Delayed for", clock(claimEnd, "left")),
    Boolean(attempts) && fact("Attempts", String(attempts)),
  ];
}

/** @param {api.KeyInfo} entry */
function remove(entry) {
  const isHeld = Boolean(entry.attempts) && runningClaim(entry);
  const claim = isHeld && " A worker has claimed it, and may still be running it.";
  confirm("Delete", ["Delete ", name(entry.key), "?", claim], async () => {
    await api.deleteKey(entry);
    toast("Deleted");
  });
}

/** @param {string} key @param {AbortSignal} signal @returns {Required<import("./address.js").Screen>} */
export function keyPane(key, signal) {
  /** `undefined` until it has been read. @type {api.KeyInfo | null | undefined} */
  let entry;
  /** @type {import("./address.js").Params} */
  let params = {};
  /** @type {HTMLElement | undefined} */
  let form;
  let isRaw = false;
  const isWritable = mayWrite(key);
  const [actions, details, tabs] = [
    h("div", { class: "actions" }),
    h("dl", { class: "facts" }),
    h("nav", { class: "tabs", "aria-label": "Key" }),
  ];
  const [body, value, news] = [h("div"), h("div"), h("div")];
  const errors = errorBox();

  const reload = follow({ key }, signal, errors.report, async (signal) => {
    const read = await api.readKey(key, { signal });
    entry = read.entry;
    draw();
    if (params.tab === "history") {
      await history.show(Number(params.version) || undefined, { entry, isWritable }, signal);
    }
    return read.version;
  });
  const history = new History(key, reload);

  function edit() {
    drafts.set(key, draftOf(key, entry ?? null));
    if (params.tab) location.assign(keyLink(key));
    else draw();
  }

  function closeEditor() {
    draw();
    reload();
    actions.querySelector("button")?.focus();
  }

  function draw() {
    if (entry === undefined) return;
    const [shown, draft, isHistory] = [entry, drafts.get(key), params.tab === "history"];
    const disabled = !isWritable;
    if (!draft) form = undefined;
    update(
      actions,
      disabled && h("span", { class: "tag" }, "read-only"),
      !draft && button(shown ? "Edit" : "Create", edit, { disabled, "aria-keyshortcuts": "e" }),
      shown && button("Download", () => download(shown)),
      shown && !draft && button("Delete", () => remove(shown), { disabled }),
    );
    update(details, shown && facts(shown));

    const toggleRaw = () => {
      isRaw = !isRaw;
      draw();
    };
    const hasLayout = !isHistory && !draft && isJson(shown?.value ?? "");
    update(
      tabs,
      h(
        "a",
        { href: keyLink(key), "aria-current": !isHistory && "page" },
        draft ? "Editing" : "Value",
      ),
      h(
        "a",
        { href: keyLink(key, { tab: "history" }), "aria-current": isHistory && "page" },
        "History",
      ),
      hasLayout &&
        button("As stored", toggleRaw, { class: "quiet", "aria-pressed": String(isRaw) }),
    );

    const isOvertaken = draft && !isHistory && draft.base?.version !== shown?.version;
    const warning = "The key has changed since you began. Nothing is overwritten without asking.";
    update(news, isOvertaken && h("p", { class: "notice overtaken" }, warning));
    if (!draft && !isHistory) {
      const absent = empty(
        "This key does not exist",
        h("p", {}, "If it did lately, its history can put it back."),
      );
      update(value, shown ? valueView(shown, isRaw) : absent);
    }
    const content = isHistory
      ? history.element
      : draft
        ? (form ??= editor(key, draft, signal, closeEditor))
        : value;
    if (body.firstChild !== content) body.replaceChildren(content);
  }

  const head = h("header", {}, breadcrumbs(key), actions);
  return {
    element: h("article", {}, head, details, errors.element, tabs, news, body),
    show(next) {
      params = next;
      draw();
      reload();
    },
  };
}
