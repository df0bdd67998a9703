// Where the user is. All of it is in the address's fragment, as in `#/keys?prefix=app/&key=app/a`,
// so that links can be shared, Back works, and the server has one page to serve.

import { homePrefix } from "./grants.js";
import { fromBase64, keyMember } from "./names.js";

/**
 * @typedef {Record<string, string | undefined>} Params
 * @typedef {{element: HTMLElement, show?: (params: Params) => void}} Screen
 *   `show` is called with the first address and each later one within the screen.
 */

/** @param {string} screen @param {Record<string, string | number | undefined>} [params] */
export function link(screen, params = {}) {
  const given = Object.entries(params)
    .filter(([, value]) => value !== undefined)
    .flatMap((it) => (it[0] === "key" ? Object.entries(keyMember(String(it[1]))) : [it]));
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `#/${screen}${query.size ? "?" : ""}${query.toString().replaceAll("%2F", "/")}`;
}

export function current() {
  const [, screen = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  /** @type {Params} */
  const { key_base64, ...params } = Object.fromEntries(new URLSearchParams(query));
  try {
    if (key_base64) params.key = fromBase64(key_base64);
  } catch {
    // A link that was cut short opens the list.
  }
  return { screen, params };
}

/** The prefix that the screen's list is narrowed to. @param {Params} params */
export function prefixOf(params) {
  return params.prefix ?? homePrefix();
}

/** A link to a key, which leaves the tree where it is if the key is in it.
 * @param {string} key @param {Record<string, string | number | undefined>} [more] */
export function keyLink(key, more) {
  const { screen, params } = current();
  const prefix =
    screen === "keys" && key.startsWith(params.prefix ?? "") ? params.prefix : undefined;
  return link("keys", { prefix, key, ...more });
}
