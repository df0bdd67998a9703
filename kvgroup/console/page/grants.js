// What the token may do. The API does not list a token's grants, so each function here sends a
// request that changes nothing, and looks whether it is forbidden.

import * as api from "./api.js";
import { hasStatus, token } from "./http.js";

/** @param {Promise<unknown>} probe */
function isAllowed(probe) {
  return probe.then(
    () => true,
    (error) => !hasStatus(error, 403),
  );
}

/** @type {{token: string, answer: Promise<boolean>} | undefined} */
let anywhere;

/** Only a token with a `write` grant may list leases. It is asked once for each token. */
export async function mayWriteAnywhere() {
  if (!token.get()) return true;
  if (anywhere?.token !== token.get()) {
    const answer = isAllowed(api.listLeases(null, new AbortController().signal));
    anywhere = { token: token.get(), answer };
  }
  return anywhere.answer;
}

/** Whether the token may write this key, and so every key that begins with it. The transaction's
 * checks contradict each other. @param {string} key @param {AbortSignal} signal */
export async function mayWrite(key, signal) {
  if (!token.get()) return true;
  const checks = [true, false].map((exists) => ({ key, exists }));
  const ops = [{ op: "touch", key, ttl: null }];
  return (await mayWriteAnywhere()) && isAllowed(api.transact({ checks, ops }, signal));
}

/** The prefix of the grant that covers a search, found by bisection.
 * @param {string} search a prefix that the token may list */
export async function grantedPrefix(search) {
  const letters = [...search];
  const first = (/** @type {number} */ length) => letters.slice(0, length).join("");
  let [refused, allowed] = [-1, letters.length];
  while (allowed - refused > 1) {
    const middle = (refused + allowed) >> 1;
    if (await isAllowed(api.listKeys({ prefix: first(middle), limit: 1 }))) allowed = middle;
    else refused = middle;
  }
  return first(allowed);
}
