// Who the user is to the server, and what that allows. With this the page offers no button, and sends
// no request, that the server would refuse.

import { Problem, request, unanswered } from "./http.js";
import { printable } from "./names.js";

/** @type {{name?: string, grants: {level: string, prefix: string}[]} | undefined} */
export let identity;

/** Asks the server, and says whether the answer is a new one. @param {AbortSignal} [signal] */
export async function loadIdentity(signal) {
  const answer = await (await request("v1/whoami", { signal })).json().catch(unanswered);
  const isNew = JSON.stringify(answer) !== JSON.stringify(identity);
  identity = answer;
  return isNew;
}

/** @param {...string} levels */
function prefixesWith(...levels) {
  const grants = identity?.grants.filter((it) => ["admin", ...levels].includes(it.level));
  return grants?.map((it) => it.prefix) ?? [];
}

/** In order, and without those that lie within another. */
export function readablePrefixes() {
  const all = [...new Set(prefixesWith("read", "write"))];
  return all.filter((it) => !all.some((other) => other !== it && it.startsWith(other)));
}

/** Where lists start. */
export function homePrefix() {
  return readablePrefixes()[0] ?? "";
}

/** @param {string} name a key, a log or a prefix */
export function requireRead(name) {
  if (prefixesWith("read", "write").some((it) => name.startsWith(it))) return;
  throw new Problem(403, `you have no grant to read "${printable(name)}"`);
}

/** @param {string} name */
export function mayWrite(name) {
  return prefixesWith("write").some((it) => name.startsWith(it));
}

export function mayWriteAnywhere() {
  return prefixesWith("write").length > 0;
}

export function mayMonitor() {
  return prefixesWith("metrics").length > 0;
}
