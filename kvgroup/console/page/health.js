// Whether the server is there and well, on every screen, and what to do if it is not.

import * as api from "./api.js";
import { h, update } from "./dom.js";
import { poll } from "./live.js";
import { sentence } from "./widgets.js";

const TIMEOUT_MS = 8000;

/** What each status means, and its cure. @type {Record<string, [string, string]>} */
const ADVICE = {
  gone: [
    "The server does not answer.",
    "What you see may be out of date. The console keeps trying, and keeps your edits.",
  ],
  "disk-full": [
    "The disk is full.",
    "Delete keys or free some space, and writes resume by themselves. Reads and deletes work.",
  ],
  "memory-full": [
    "The data has reached --max-memory.",
    "Delete keys, truncate logs, or restart with a larger budget.",
  ],
  unavailable: [
    "Writes cannot be stored for now.",
    "Fix the cause, and writes resume by themselves.",
  ],
  failed: [
    "The log cannot be written.",
    "Reads go on. If its files were deleted, run kvctl export first. Check the kernel's log and the disk, then restart.",
  ],
  fenced: [
    "Another server has taken over this one's archive.",
    "Send clients to that server, and stop this one.",
  ],
  stopping: ["The server is stopping.", "The console carries on when it is back."],
};

/** @param {AbortSignal} signal */
export function healthMonitor(signal) {
  const [light, banner] = [
    h("span", { class: "light", role: "status" }),
    h("div", { role: "alert" }),
  ];
  const gone = { status: "gone", detail: undefined };
  poll(
    1500,
    signal,
    () => {},
    async (signal) => {
      const patience = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]);
      const { status, detail } = await api.health(patience).catch(() => gone);
      signal.throwIfAborted();
      const [meaning, cure] = ADVICE[status] ?? ["The server cannot store writes.", ""];
      light.dataset.status = status;
      update(light, status === "ok" ? "Healthy" : status === "gone" ? "No answer" : status);
      const cause = detail && h("small", {}, sentence(detail));
      update(
        banner,
        status !== "ok" && h("p", { class: "banner" }, h("b", {}, meaning), ` ${cure}`, cause),
      );
    },
  );
  return { light, banner };
}
