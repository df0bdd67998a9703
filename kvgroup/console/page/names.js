// Keys that no path can name, which etcd's clients may write and JSON has in `key_base64`.
//
// In the page every key is a string. A byte that is not printable UTF-8 stands in it as the lone
// surrogate U+DC00 plus that byte, which no text has. So two keys are equal only if their bytes are.

const BYTE = /([\udc00-\udcff])/u;
const FIRST_BYTE = 0xdc00;
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });

/** Whether a path can name it. @param {string} key */
export function isPlain(key) {
  return !BYTE.test(key) && !/(^|\/)\.\.?(\/|$)/.test(key);
}

/** Runs of text at the even places, and single bytes between them. @param {string} key */
export function partsOf(key) {
  return key.split(BYTE);
}

/** The longest start that is text, and so can be a prefix. @param {string} key */
export function textStart(key) {
  return partsOf(key)[0] ?? "";
}

/** With each byte as `\xff`. @param {string} key */
export function printable(key) {
  const hex = (/** @type {string} */ byte) => byte.charCodeAt(0).toString(16).slice(2);
  return partsOf(key)
    .map((part, index) => (index % 2 ? `\\x${hex(part)}` : part))
    .join("");
}

/** @param {string} key */
export function toBase64(key) {
  const bytes = partsOf(key).flatMap((part, index) =>
    index % 2 ? [part.charCodeAt(0) - FIRST_BYTE] : [...new TextEncoder().encode(part)],
  );
  return btoa(String.fromCharCode(...bytes));
}

/** @param {string} base64 */
export function fromBase64(base64) {
  const bytes = Uint8Array.from(atob(base64), (it) => it.charCodeAt(0));
  let key = "";
  for (let at = 0; at < bytes.length;) {
    const lead = bytes[at] ?? 0;
    const length = lead < 0xc0 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    const letter = printableLetter(bytes.subarray(at, at + length));
    key += letter ?? String.fromCharCode(FIRST_BYTE + lead);
    at += letter ? length : 1;
  }
  return key;
}

/** @param {Uint8Array} bytes */
function printableLetter(bytes) {
  try {
    const letter = decoder.decode(bytes);
    return /\p{Cc}/u.test(letter) ? undefined : letter;
  } catch {
    return undefined;
  }
}

/** How JSON and queries name it. @param {string} key */
export function keyMember(key) {
  return isPlain(key) ? { key } : { key_base64: toBase64(key) };
}

/** For `JSON.parse`: gives a `key` to each object that has `key_base64`.
 * @param {string} _member @param {any} value */
export function reviveKey(_member, value) {
  return value?.key_base64 ? { ...value, key: fromBase64(value.key_base64) } : value;
}
