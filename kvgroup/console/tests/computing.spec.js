// What the page computes, tested without a browser.

import { expect, test } from "@playwright/test";
import { compare } from "../page/diff.js";
import { bytes, duration } from "../page/format.js";
import { changeRate, parse, rates } from "../page/metrics.js";

function sides(lines) {
  return ["ins", "del"].map((other) =>
    lines.filter((it) => it.kind !== other).map((it) => it.text),
  );
}

function longestCommon([a, ...restOfA], [b, ...restOfB]) {
  if (!a || !b) return 0;
  if (a === b) return 1 + longestCommon(restOfA, restOfB);
  return Math.max(longestCommon([a, ...restOfA], restOfB), longestCommon(restOfA, [b, ...restOfB]));
}

test("a diff gives back both sides with the fewest changes, for all short texts", () => {
  const texts = [[]];
  for (const text of texts)
    if (text.length < 4) texts.push(...[..."abc"].map((it) => [...text, it]));
  const isWrong = ([old, now]) => {
    const lines = compare(old, now);
    const kept = lines.filter((it) => it.kind === "same").length;
    return sides(lines).join("|") !== [old, now].join("|") || kept !== longestCommon(old, now);
  };
  expect(texts.flatMap((old) => texts.map((now) => [old, now])).filter(isWrong)).toEqual([]);
});

test("a diff of long texts is still true", () => {
  const old = Array.from({ length: 100_000 }, (_, n) => `${n}`);
  const now = old.toReversed();
  expect(sides(compare(old, now)).join("|")).toBe([old, now].join("|"));
});

test("rates and quantiles are of what happened between two scrapes", () => {
  const scrape = (writes, syncs, buckets) => {
    const lines = ["0.001", "0.002", "+Inf"].map(
      (le, n) => `kv_sync_seconds_bucket{le="${le}"} ${buckets[n]}`,
    );
    return parse(
      [`kv_writes_total ${writes}`, `kv_syncs_total ${syncs}`, ...lines, "# EOF"].join("\n"),
    );
  };
  const [before, after] = [scrape(100, 50, [50, 50, 50]), scrape(180, 60, [50, 60, 60])];
  const measured = { syncMedian: expect.closeTo(0.0015, 6), syncP99: expect.closeTo(0.00199, 6) };
  expect(rates(before, after, 2)).toEqual({ writes: 40, syncs: 5, batch: 8, ...measured });
  expect(rates(after, after, 1)).toEqual({ writes: 0, syncs: 0 });
  expect(rates(after, before, 1)).toEqual({});
});

test("a restart is a gap, even if the new server has already written more", () => {
  const scrape = (writes, syncs, scrapes) =>
    parse(
      `kv_writes_total ${writes}\nkv_syncs_total ${syncs}\nkv_requests_total{route="/metrics"} ${scrapes}`,
    );
  expect(rates(scrape(100, 100, 1), scrape(500, 20, 1), 1)).toEqual({});
  expect(rates(scrape(100, 10, 5), scrape(500, 20, 1), 1)).toEqual({});
  const at = (version) => new Map([["version", version]]);
  expect(changeRate(at(5), at(9), 2)).toEqual({ changes: 2 });
  expect(changeRate(at(5), at(1.9e15), 2)).toEqual({});
});

test("sizes and durations", () => {
  expect([0, 1023, 1536, 2 ** 30].map(bytes)).toEqual(["0 B", "1023 B", "1.5 KiB", "1 GiB"]);
  expect([-5, 59_600, 3_601_000, 90_061_000].map(duration)).toEqual(["0s", "1m", "1h", "1d 1h"]);
});
