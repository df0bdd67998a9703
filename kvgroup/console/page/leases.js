// The screen of leases. A renewal is no change, so no watch tells of it, and this polls.

import * as api from "./api.js";
import { h, update } from "./dom.js";
import { count, duration, plural } from "./format.js";
import { hasStatus } from "./http.js";
import { poll, readPages } from "./live.js";
import { button, confirm, empty, errorBox, name, samples, table, toast } from "./widgets.js";

/** The question follows the lease's keys, and the server refuses to delete more than it names.
 * @param {api.Lease} lease @param {AbortSignal} signal @param {() => void} onRevoked */
function revoke(lease, signal, onRevoked) {
  const keys = h("span", {}, plural(lease.keys, "key"));
  const question = [`Revoke lease ${lease.id}? That deletes its `, keys, "."];
  const dialog = confirm("Revoke", question, async () => {
    await api.revokeLease(lease).catch((error) => {
      if (!hasStatus(error, 409)) throw error;
      throw new Error("more keys have just joined, so it is not revoked; check the count again");
    });
    toast("Revoked");
    onRevoked();
  });
  const counting = new AbortController();
  dialog.addEventListener("close", () => dialog.open || counting.abort());
  const recount = async (/** @type {AbortSignal} */ signal) => {
    lease = await api.readLease(lease.id, signal);
    update(keys, plural(lease.keys, "key"));
  };
  poll(500, AbortSignal.any([signal, counting.signal]), () => {}, recount);
}

/** @param {AbortSignal} signal @returns {import("./address.js").Screen} */
export function leasesScreen(signal) {
  const [content, errors] = [h("div"), errorBox()];
  let pages = 1;

  /** @param {api.Lease} lease */
  function row(lease) {
    const { id, ttl_ms, remaining_ms, keys, owner } = lease;
    const bar = { value: remaining_ms, max: ttl_ms, class: remaining_ms < ttl_ms / 4 && "warn" };
    return h(
      "tr",
      { "data-id": id },
      h("td", { class: "name" }, String(id), owner && h("small", {}, " by ", name(owner))),
      h("td", { class: "wide" }, h("progress", { ...bar, "aria-label": "Time left" })),
      h("td", { class: "number" }, duration(remaining_ms)),
      h("td", { class: "number" }, duration(ttl_ms)),
      h("td", { class: "number" }, count(keys)),
      h(
        "td",
        { class: "number" },
        button("Revoke", () => revoke(lease, signal, reload)),
      ),
    );
  }

  const reload = poll(1000, signal, errors.report, async (signal) => {
    const { items, hasMore } = await readPages(pages, async (/** @type {number?} */ after) => {
      const page = await api.listLeases(after, signal);
      return [page.leases, page.next_after];
    });
    const more = () => {
      pages += 1;
      reload();
    };
    update(
      content,
      items.length > 0
        ? table(["Lease", "", " Time left", " Of", " Keys", " "], items.map(row))
        : empty("No leases", samples("This grants one:", ["-X POST", "v1/leases?ttl=60s"])),
      hasMore && button("Show more", more),
    );
  });
  const about =
    "A lease's keys live as long as it is renewed. A token that may write sees its own, and an admin sees all.";
  const head = h(
    "header",
    {},
    h("div", {}, h("h2", {}, "Leases"), h("p", { class: "hint" }, about)),
  );
  return { element: h("div", { class: "page" }, head, errors.element, content) };
}
