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
    "The disk has too little room.",
    "Writes that do not fit are refused. Reads and deletes work. Delete keys or free some space, and writes resume by themselves.",
  ],
  "memory-full": [
    "There is too little room in --max-memory.",
    "Writes that do not fit are refused; smaller ones may still be stored. Delete keys, truncate logs, or restart with a larger budget.",
  ],
  unavailable: [
    "Writes cannot be stored for now.",
    "Fix the cause, and writes resume by themselves.",
  ],
  "archive-failing": [
    "The archive is failing.",
    "New writes may be on this machine's disk only, and would be lost with it. Bring the archive's directory or bucket back, and the server catches up by itself.",
  ],
  "archive-away": [
    "The archive cannot be reached, so requests are refused.",
    "No acknowledged write is lost. Bring the archive's directory or bucket back, and the server resumes by itself.",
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

/** For the light in the bar. Any other state shows by its name. @type {Record<string, string>} */
const LABELS = {
  ok: "Healthy",
  gone: "No answer",
  "disk-full": "Short of disk",
  "memory-full": "Short of memory",
  "archive-failing": "Archive failing",
  "archive-away": "Archive away",
};

/** @typedef {{state: string, cause?: string}} Trouble */

/** @param {Pick<api.Health, "status" | "detail" | "archive_error">} health @returns {Trouble[]} */
function troublesOf({ status, detail, archive_error }) {
  // The server reports a full store after a single write that did not fit, however large that was.
  const cause = status.endsWith("-full") ? undefined : detail;
  const own = status === "ok" ? [] : [{ state: status, cause }];
  if (!archive_error || status === "fenced") return own;
  if (status === "unavailable" && detail?.includes("--archive-wait")) {
    return [{ state: "archive-away", cause: archive_error }];
  }
  return [...own, { state: "archive-failing", cause: archive_error }];
}

/** @param {Trouble} trouble */
function notice({ state, cause }) {
  const [meaning, cure] = ADVICE[state] ?? ["The server cannot store writes.", ""];
  const small = cause && h("small", {}, sentence(cause));
  return h("p", { class: "banner" }, h("b", {}, meaning), ` ${cure}`, small);
}

/** @param {AbortSignal} signal */
export function healthMonitor(signal) {
  const [light, banner] = [
    h("span", { class: "light", role: "status" }),
    h("div", { role: "alert" }),
  ];
  const gone = { status: "gone" };
  poll(
    1500,
    signal,
    () => {},
    async (signal) => {
      const patience = AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]);
      const health = await api.health(patience).catch(() => gone);
      signal.throwIfAborted();
      const troubles = troublesOf(health);
      const state = troubles[0]?.state ?? "ok";
      light.dataset.status = state;
      update(light, LABELS[state] ?? state);
      update(banner, troubles.map(notice));
    },
  );
  return { light, banner };
}
