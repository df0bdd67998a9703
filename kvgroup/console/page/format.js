// Numbers as people read them.

/** @param {number} number */
export function count(number) {
  return number.toLocaleString("en");
}

/** @param {number} number @param {string} noun */
export function plural(number, noun) {
  return `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/** To three digits, as in `41.8K`. @param {number} number */
export function rounded(number) {
  return number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}

/** @param {number} size */
export function bytes(size) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  const power = Math.floor(Math.log2(Math.max(size, 1)) / 10);
  const scaled = size / 1024 ** power;
  return `${Number(scaled.toFixed(scaled < 100 ? 1 : 0))} ${units[power]}`;
}

/** @param {number} seconds */
export function latency(seconds) {
  return seconds >= 1 ? `${rounded(seconds)} s` : `${rounded(seconds * 1000)} ms`;
}

/** In its two largest units, as in `2h 5m`. @param {number} ms */
export function duration(ms) {
  const s = Math.max(0, Math.round(ms / 1000));
  const parts = [s / 86400, (s / 3600) % 24, (s / 60) % 60, s % 60].map(Math.floor);
  const first = parts.findIndex((part) => part > 0);
  if (first < 0) return "0s";
  const shown = parts.map((part, index) =>
    part > 0 && index <= first + 1 ? part + "dhms".charAt(index) : "",
  );
  return shown.filter(Boolean).join(" ");
}
