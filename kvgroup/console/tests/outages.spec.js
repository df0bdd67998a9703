// What the page says while the server is slow, gone, or without its archive.

import { readFile, rename } from "node:fs/promises";
import { join } from "node:path";
import { button, confirm, edit, expect, link, save, signIn, test, valueBox } from "./fixtures.js";

const UNDER_WAY = "The request is sent, and cannot be cancelled";

test("a save under way shows, and cannot be cancelled", async ({ page, server }) => {
  await server.put("k", "base");
  await edit(page, "k", "mine");
  await server.whilePaused(async () => {
    await button(page, "Save").click();
    await expect(page.getByText(UNDER_WAY)).toBeVisible();
    await expect(button(page, "Cancel")).toBeDisabled();
    await expect(page.getByLabel("Expires in")).not.toBeEditable();
    await page.keyboard.press("Escape");
    await expect(page.getByRole("dialog")).toBeHidden();
  });
  await expect(page.locator(".value")).toHaveText("mine");
});

test("a save under way is not taken for a newer draft", async ({ page, server }) => {
  await page.goto("#/keys?prefix=k&new=");
  await expect(valueBox(page)).toBeVisible();
  await server.whilePaused(async () => {
    await button(page, "Save").click();
    await link(page, "Keys").click();
    await link(page, "New key").click();
    await expect(page.getByText(UNDER_WAY)).toBeVisible();
    await expect(valueBox(page)).not.toBeEditable();
  });
  await expect(page.getByRole("heading", { level: 2 })).toHaveText("k");
  await link(page, "New key").click();
  await expect(valueBox(page)).toBeEditable();
});

test("a save whose answer was lost is recognised when it is repeated", async ({ page, server }) => {
  for (const [key, query] of [
    ["permanent", ""],
    ["expiring", "ttl=1h"],
  ]) {
    await server.put(key, "base", query);
    await edit(page, key, "mine");
    const loseAnswer = async (route) => {
      await route.fetch();
      await route.abort();
    };
    await page.route("**/v1/keys/*", loseAnswer, { times: 1 });
    await button(page, "Save").click();
    await expect(page.getByText("may or may not be stored")).toBeVisible();
    const stored = await server.entry(key);
    await button(page, "Cancel").click();
    await expect(page.getByRole("dialog")).toContainText("this does not undo it");
    await button(page.getByRole("dialog"), "Cancel").click();
    await save(page);
    expect(await server.entry(key)).toEqual({ ...stored, value: "mine" });
  }
});

test("a revocation under way shows, and cannot be cancelled", async ({ page, server }) => {
  await server.ask("POST", "v1/leases?ttl=1h");
  await page.goto("#/leases");
  await button(page, "Revoke").click();
  const dialog = page.getByRole("dialog");
  await server.whilePaused(async () => {
    await button(dialog, "Revoke").click();
    await expect(button(dialog, "Cancel")).toBeDisabled();
    for (let n = 0; n < 3; n += 1) await page.keyboard.press("Escape");
    await expect(dialog).toContainText(UNDER_WAY);
  });
  await expect(dialog).toBeHidden();
  await expect(page.getByText("No leases")).toBeVisible();
});

test("a delete that got no answer is not offered as cancellable", async ({ page, server }) => {
  await server.put("k", "");
  await page.goto("#/keys?key=k");
  await page.route("**/v1/keys/k", (route) => route.abort());
  await confirm(page, "Delete");
  await expect(page.getByRole("dialog")).toContainText("may or may not have happened");
  await button(page, "Close").click();
  await expect(page.getByRole("dialog")).toBeHidden();
});

test("a full disk refuses a save, keeps its draft, and lets keys be deleted", async ({
  page,
  server,
}) => {
  await server.put("k", "base");
  const makeRoom = await server.fillDisk();
  const text = "mine ".repeat(5000);
  await edit(page, "k", text);
  await expect(page.locator(".banner")).toContainText("The disk has too little room");
  await button(page, "Save").click();
  await expect(page.locator(".editor")).toContainText(/no room for this value.*free some space/);

  await page.goto("#/keys?key=ballast/0");
  await confirm(page, "Delete");
  await expect(page.getByText("This key does not exist")).toBeVisible();
  await makeRoom();
  await expect(page.locator(".light")).toHaveText("Healthy");
  await page.goBack();
  await save(page);
  expect(await server.value("k")).toBe(text);
});

test("a restart leaves a gap in the charts", async ({ page, server }) => {
  await page.goto("#/overview");
  const chart = page.getByRole("figure", { name: "Writes and syncs" });
  await expect(chart.locator("dd")).toHaveText(["0", "0"]);
  await server.kill();
  await expect(chart.locator("dd")).toHaveText(["–", "–"]);
  await server.start();
  await expect(chart.locator("dd")).toHaveText(["0", "0"]);
  await expect(chart.locator("path.line-1")).toHaveAttribute("d", /^M[^M]+M[^M]+$/);
});

for (const [flag, token, warning] of [
  ["", "read-token", /The archive is failing.*would be lost.*an admin token shows why/],
  ["", "admin-token", /The archive is failing.*would be lost/],
  ["--archive-wait", "admin-token", /requests are refused.*No acknowledged write is lost/],
]) {
  test.describe(() => {
    test.use({ flags: `--archive archive ${flag}`, tokens: "admin-token admin\nread-token read" });

    test(`${token} signs in and is told that the archive is away ${flag}`, async ({
      page,
      server,
    }) => {
      const [here, away] = ["archive", "away"].map((it) => join(server.directory, it));
      await expect
        .poll(async () => (await server.ask("GET", "v1/status")).archive.version)
        .not.toBeNull();
      await rename(here, away);
      if (flag)
        await expect.poll(async () => (await server.fetch("GET", "v1/keys")).status).toBe(503);
      await page.goto("/");
      await signIn(page, token);
      await expect(page.getByRole("dialog")).toBeHidden();
      await expect(page.locator(".banner")).toHaveText(warning);
      await expect(page.locator(".light")).toContainText("Archive");
      await link(page, "Overview").click();
      if (token === "admin-token") {
        await expect(page.getByRole("region", { name: "Archive" })).toContainText("Failing");
        await expect(page.locator(".banner")).not.toContainText("an admin token shows why");
      }
      await rename(away, here);
      await expect(page.locator(".light")).toHaveText("Healthy");
      await expect(page.locator(".banner")).toBeHidden();
    });
  });
}

test.describe(() => {
  test.use({ tokens: "admin-token admin\nread-token read" });

  test("the manual's recipe follows keys through a 503 and a restart", async ({ page, server }) => {
    const manual = await readFile(join(import.meta.dirname, "../../../docs/recipes.md"), "utf8");
    const [follow] = /^async function\* follow.*?^}/ms.exec(manual);
    await server.putAll(Array.from({ length: 150 }, (_, n) => `config/${n}`));
    await page.goto("livez");
    await page.evaluate(`void (globalThis.updates = (${follow})("", "read-token", "config/"))`);
    const next = async () => (await page.evaluate("updates.next()")).value;
    const expectLoad = async (length) => {
      const [action, keys] = await next();
      expect([action, keys.length]).toEqual(["load", length]);
    };

    await page.route("**/v1/watch?*", (route) => route.fulfill({ status: 503 }), { times: 1 });
    await expectLoad(150);
    await expectLoad(150);
    const value = "é".repeat(200_000);
    await server.put("config/a", value);
    expect(await next()).toEqual(["apply", [{ type: "put", key: "config/a", value }]]);

    await server.kill();
    await server.start();
    await server.put("config/b", "");
    await expectLoad(152);

    await server.setTokens("admin-token admin");
    server.process.kill("SIGHUP");
    await expect(next()).rejects.toThrow("unauthorized");
  });
});
