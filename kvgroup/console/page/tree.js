// The keys under a prefix, as a tree by `/`.
//
// Only open folders are listed, a page at a time, so the cost follows what is on the screen and not
// what is in the store. The rows are a flat list with the roles and keys of an ARIA tree.

import { keyLink } from "./address.js";
import * as api from "./api.js";
import { Counts } from "./counts.js";
import { h, update } from "./dom.js";
import { bytes, count, plural } from "./format.js";
import { treeOrder } from "./http.js";
import { follow, poll, readPages } from "./live.js";
import { printable, textStart } from "./names.js";
import { button, name } from "./widgets.js";

const PAGE_ITEMS = 100;
/** The server lists by name only, so to sort a folder by size the page reads this much of it. */
const SORTED = { pages: 10, limit: 1000 };

/**
 * @typedef {{path: string, entry?: api.KeyInfo}} Item A key, or without an entry, a folder.
 * @typedef {{items: Item[], hasMore: boolean, version: number}} Listing
 * @typedef {{path: string, isFolder?: boolean}} Selection
 */

function isBySize() {
  return treeOrder.get() === "size";
}

export class Tree {
  rows = h("div", { class: "tree", role: "tree", "aria-label": "Keys" });
  footer = h("footer");
  /** The open folders, with how many pages of each are shown. @type {Map<string, number>} */
  #open = new Map();
  /** @type {Map<string, Listing>} */
  #listings = new Map();
  #counts = new Counts();
  /** @type {Selection} */
  #selected = { path: "" };
  #isSelectedInView = true;
  #root;
  #reload;
  #recount;
  #onFolder;

  /** @param {string} root @param {AbortSignal} signal @param {import("./live.js").Report} report
   * @param {(folder: string | undefined) => void} onFolder is told the folder that the user is now in */
  constructor(root, signal, report, onFolder) {
    this.#onFolder = onFolder;
    this.#root = root;
    this.#open.set(root, 1);
    this.rows.onkeydown = (event) => this.#move(event);
    this.#reload = follow({ prefix: root }, signal, report, async (signal) => {
      const listings = new Map();
      const { version } = await this.#list(root, listings, signal);
      const hasNewFolder = [...listings.keys()].some((prefix) => !this.#listings.has(prefix));
      this.#listings = listings;
      this.#draw();
      if (hasNewFolder) this.#recount();
      return version;
    });
    // The list reports what is wrong, and the tree is of use without counts.
    const ignore = () => {};
    this.#recount = poll(500, signal, ignore, async (signal) => {
      for (const [prefix, { items, version }] of this.#listings) {
        const folders = items.filter((it) => !it.entry).map((it) => it.path);
        if (prefix !== root && folders.length === 0) continue;
        if (await this.#counts.refresh(prefix, version, folders, signal)) this.#draw();
      }
    });
  }

  /** Marks a key or a folder, and opens the folders on the way to it. @param {Selection} selection */
  select({ path, isFolder }) {
    if (path === this.#selected.path && isFolder === this.#selected.isFolder) return;
    [this.#selected, this.#isSelectedInView] = [{ path, isFolder }, false];
    const before = this.#open.size;
    for (let end = this.#root.length; (end = textStart(path).indexOf("/", end) + 1);) {
      if (!this.#open.has(path.slice(0, end))) this.#open.set(path.slice(0, end), 1);
    }
    this.#draw();
    if (this.#open.size > before || (path && !this.#isSelectedInView)) this.#reload();
  }

  /** The item of a folder that is the selection, or has it inside.
   * @param {string} prefix @returns {Selection | undefined} */
  #wayToSelected(prefix) {
    const { path, isFolder } = this.#selected;
    if (!path || !path.startsWith(prefix)) return undefined;
    const end = textStart(path).indexOf("/", prefix.length) + 1;
    if (end > 0) return { path: path.slice(0, end), isFolder: true };
    return isFolder ? undefined : { path };
  }

  /** Lists a folder and the open ones in it.
   * @param {string} prefix @param {Map<string, Listing>} listings @param {AbortSignal} signal */
  async #list(prefix, listings, signal) {
    let version = Infinity;
    const { pages, limit } = isBySize()
      ? SORTED
      : { pages: this.#open.get(prefix) ?? 1, limit: PAGE_ITEMS };
    const { items, hasMore } = await readPages(pages, async (/** @type {string?} */ after) => {
      const page = await api.listKeys({ prefix, delimiter: "/", after, limit }, signal);
      version = Math.min(version, page.version);
      /** @type {Item[]} */
      const items = (page.prefixes ?? []).map((path) => ({ path }));
      items.push(...page.keys.map((entry) => ({ path: entry.key, entry })));
      return [items.sort((a, b) => (a.path < b.path ? -1 : 1)), page.next_after];
    });
    const way = this.#wayToSelected(prefix);
    if (hasMore && way && !items.some((it) => it.path === way.path)) {
      if (way.isFolder) {
        const { keys } = await api.listKeys({ prefix: way.path, limit: 1 }, signal);
        if (keys.length > 0) items.push({ path: way.path });
      } else {
        const { entry } = await api.readKey(way.path, { values: false, signal });
        if (entry) items.push({ path: way.path, entry });
      }
    }
    const listing = { items, hasMore, version };
    listings.set(prefix, listing);
    const open = listing.items.filter((it) => !it.entry && this.#open.has(it.path));
    await Promise.all(open.map((it) => this.#list(it.path, listings, signal)));
    return listing;
  }

  #draw() {
    if (!this.#listings.has(this.#root)) return;
    const rows = this.#rowsOf(this.#root, 1);
    // Tab stops at one row, and the arrows reach the others.
    const focused = document.activeElement?.getAttribute("data-id");
    const stop =
      rows.find((row) => row.dataset.id === focused) ??
      rows.find((row) => row.ariaSelected === "true");
    (stop ?? rows[0])?.setAttribute("tabindex", "0");
    update(this.rows, rows);

    const total = this.#counts.get(this.#root);
    const sum = total ? `${plural(total.keys, "key")} · ${bytes(total.bytes)}` : "Counting…";
    const none = this.#root ? "No key has this prefix" : "No keys";
    const toggleOrder = () => {
      treeOrder.set(isBySize() ? "" : "size");
      this.#reload();
    };
    const order = { class: "quiet", "aria-pressed": String(isBySize()) };
    update(
      this.footer,
      h("span", {}, rows.length > 0 ? sum : none),
      rows.length > 0 && button("Largest first", toggleOrder, order),
    );
    const selected = this.rows.querySelector("[aria-selected=true]");
    if (selected && !this.#isSelectedInView) selected.scrollIntoView({ block: "nearest" });
    this.#isSelectedInView ||= Boolean(selected);
  }

  /** @param {string} prefix @param {number} level @returns {HTMLElement[]} */
  #rowsOf(prefix, level) {
    const { items = [], hasMore = false } = this.#listings.get(prefix) ?? {};
    const pages = this.#open.get(prefix) ?? 1;
    /** @param {import("./dom.js").Attributes} attributes @param {import("./dom.js").Child[]} parts */
    const row = (attributes, ...parts) => {
      const indent = Array.from({ length: Math.min(level - 1, 12) }, () => h("i"));
      return h(
        "a",
        { role: "treeitem", "aria-level": level, tabindex: -1, ...attributes },
        indent,
        parts,
      );
    };
    const note = (/** @type {string} */ text) => h("small", {}, text);
    const isSelected = (/** @type {Item} */ { path, entry }) =>
      path === this.#selected.path && !entry === Boolean(this.#selected.isFolder);
    const itemRows = (/** @type {Item} */ { path, entry }) => {
      const label = name(path.slice(prefix.lastIndexOf("/") + 1) || path);
      const selected = { "aria-selected": String(isSelected({ path, entry })) };
      if (entry) {
        const state = { ...selected, href: keyLink(path) };
        const tag = entry.lease ? "lease" : entry.expires_at && "expires";
        const mark = tag && h("span", { class: "tag" }, tag);
        return [
          row(
            { "data-id": `key ${path}`, title: printable(path), ...state },
            label,
            mark,
            note(bytes(entry.size)),
          ),
        ];
      }
      const [isOpen, total] = [this.#open.has(path), this.#counts.get(path)];
      const state = {
        ...selected,
        "aria-expanded": String(isOpen),
        onclick: () => {
          this.#show(path, isOpen ? 0 : 1);
          this.#onFolder(!isOpen ? path : prefix === this.#root ? undefined : prefix);
        },
      };
      const size = total && note(`${count(total.keys)} · ${bytes(total.bytes)}`);
      const folder = row({ "data-id": `folder ${path}`, title: path, ...state }, label, size);
      return isOpen ? [folder, ...this.#rowsOf(path, level + 1)] : [folder];
    };

    const size = (/** @type {Item} */ { path, entry }) =>
      entry?.size ?? this.#counts.get(path)?.bytes ?? 0;
    const sorted = isBySize() ? items.toSorted((a, b) => size(b) - size(a)) : items;
    const [shown, rest] = [sorted.slice(0, pages * PAGE_ITEMS), sorted.slice(pages * PAGE_ITEMS)];
    const isCut = hasMore && isBySize();
    const rows = shown.flatMap(itemRows);
    if (isCut) {
      const text = `Sorted among the first ${count(SORTED.pages * SORTED.limit)} names`;
      rows.unshift(row({ "data-id": `cut ${prefix}`, class: "hint" }, text));
    }
    if (rest.length > 0 || (hasMore && !isCut)) {
      const onclick = () => this.#show(prefix, pages + 1);
      rows.push(row({ "data-id": `more ${prefix}`, class: "more", onclick }, "Show more"));
    }
    const way = this.#wayToSelected(prefix);
    return [...rows, ...rest.filter((it) => it.path === way?.path).flatMap(itemRows)];
  }

  /** @param {string} folder @param {number} pages none to close it */
  #show(folder, pages) {
    if (pages > 0) this.#open.set(folder, pages);
    else this.#open.delete(folder);
    this.#draw();
    this.#reload();
  }

  /** @param {KeyboardEvent} event */
  #move(event) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const rows = [...this.rows.querySelectorAll("a")];
    const index = rows.findIndex((row) => row === event.target);
    const row = rows[index];
    if (!row) return;
    const parent = rows
      .slice(0, index)
      .findLast((it) => Number(it.ariaLevel) < Number(row.ariaLevel));
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowDown: () => rows[index + 1]?.focus(),
      ArrowUp: () => rows[index - 1]?.focus(),
      Home: () => rows[0]?.focus(),
      End: () => rows.at(-1)?.focus(),
      ArrowRight: () =>
        row.ariaExpanded === "true" ? rows[index + 1]?.focus() : row.ariaExpanded && row.click(),
      ArrowLeft: () => (row.ariaExpanded === "true" ? row.click() : parent?.focus()),
      Enter: () => row.click(),
      " ": () => row.click(),
    };
    const action = actions[event.key];
    if (!action) return;
    event.preventDefault();
    action();
    for (const it of rows) it.tabIndex = it === document.activeElement ? 0 : -1;
  }
}
