// When a key was written and by whom, and a history that is long or has moved on.

import { button, edit, expect, link, signIn, test } from "./fixtures.js";

test.describe(() => {
  test.use({ tokens: "ops: admin-token admin\nada: ada-token write" });

  test("a key and a conflict tell when it was written, and by whom", async ({ page, server }) => {
    await server.put("k", "base");
    await page.goto("/");
    await signIn(page, "admin-token");
    await edit(page, "k", "mine");
    const facts = page.locator(".facts");
    const [{ time }] = (await server.ask("GET", "v1/keys")).keys;
    await expect(facts.locator("time")).toHaveAttribute("datetime", time);
    await expect(facts).toContainText("Byops");
    await server.put("k", "theirs", "", "ada-token");
    await button(page, "Save").click();
    await expect(page.locator(".editor")).toContainText(/Written .* by ada/);
  });
});

test.describe(() => {
  test.use({ flags: "--history-memory 64KiB --history-disk 0" });

  test("a prefix whose changes have left the history shows its newest keys", async ({
    page,
    server,
  }) => {
    for (const key of ["old/a/2", "old/b/1", "old/a/1"]) await server.put(key, "v");
    for (let n = 0; n < 10; n += 1) await server.put("noise", "x".repeat(30_000));
    await page.goto("#/keys?prefix=old/");
    const newest = page.getByRole("region", { name: "Newest keys" });
    await expect(newest.getByRole("link")).toHaveText(["old/a/1", "old/b/1"]);
    await link(newest, "old/b/1").click();
    await link(page, "History").click();
    await expect(page.getByText("No recent changes")).toBeVisible();
  });
});

test.describe(() => {
  test.use({ flags: "--history-memory 64KiB" });

  test("a version is put back from the disk, and the overview tells how far that goes", async ({
    page,
    server,
  }) => {
    for (const value of ["first", "second"]) await server.put("k", value);
    for (let n = 0; n < 10; n += 1) await server.put("noise", "x".repeat(30_000));
    await page.goto("#/keys?key=k&tab=history");
    await expect(page.getByRole("navigation", { name: "Versions" }).locator("b")).toHaveText([
      "2",
      "1",
    ]);
    await button(page, "Put back version 1").click();
    await button(page.getByRole("dialog"), "Put back").click();
    await expect.poll(() => server.value("k")).toBe("first");

    await link(page, "Overview").click();
    const { oldest_time } = await server.ask("GET", "v1/status");
    const since = page.getByRole("region", { name: "Version" }).locator("time");
    await expect(since).toHaveAttribute("datetime", oldest_time);
  });
});

test("empty pages are passed over, but only a few until the user asks", async ({
  page,
  server,
}) => {
  await server.put("a/k", "v");
  await server.ask("DELETE", "v1/keys/a/k");
  for (let n = 0; n < 6; n += 1) await server.put("noise", "");
  // As if the search for each page ended after one version.
  await page.route("**/v1/history?*", async (route) => {
    const before = Number(new URL(route.request().url()).searchParams.get("before") ?? 9);
    if (before <= 3) return route.continue();
    await route.fulfill({ json: { changes: [], next_before: before - 1, oldest_version: 0 } });
  });
  for (const [address, more] of [
    ["prefix=a/", "Show more"],
    ["key=a/k&tab=history", "Show older"],
  ]) {
    await page.goto(`#/keys?${address}`);
    await expect(page.getByText("Searched back to version 5")).toBeVisible();
    await button(page, more).click();
    await expect(page.locator("article .tag")).toHaveText(["deleted", "written"]);
    await expect(button(page, more)).toBeHidden();
  }
});
