// Keys that only `key_base64` can name are shown, told apart, and changed as exactly those bytes.

import { button, confirm, expect, link, row, save, test, valueBox } from "./fixtures.js";

const base64 = (key) => Buffer.from(key, "latin1").toString("base64");
const ask = (server, ...ops) => server.ask("POST", "v1/txn", JSON.stringify({ ops }));
const put = (key, value) => ({ op: "put", key_base64: base64(key), value });

async function valueOf(server, key) {
  return (await ask(server, { op: "get", key_base64: base64(key) })).results[0]?.value;
}

test("each has its own row and link, whatever it looks like", async ({ page, server }) => {
  const keys = ["a/\xff", "a/\xfe", "a/\\xff", "a/\xef\xbf\xbd", "a/\0", "a/\xc3\xa9\n/b", "a/.."];
  await ask(server, ...keys.map((key, index) => put(key, `value ${index}`)));
  await page.goto("#/keys?prefix=a/");
  const rows = page.getByRole("treeitem").locator(".name");
  await expect(rows).toHaveText(["..", "\\xff", "é\\x0a/b", "\\x00", "\\xfe", "\\xff", "\ufffd"]);
  await expect(rows.locator(".byte")).toHaveCount(4);
  await expect(page.locator("tbody tr")).toHaveCount(7);
  for (const [place, index] of [6, 2, 5, 4, 1, 0, 3].entries()) {
    await rows.nth(place).click();
    await expect(page.locator(".value")).toHaveText(`value ${index}`);
  }
  await page.goto(`#/keys?key_base64=${encodeURIComponent(base64(keys[5]))}`);
  await page.reload();
  await expect(page.getByRole("heading", { level: 2 })).toHaveText("a/é\\x0a/b");
  await expect(row(page, "a/é\\x0a/b")).toHaveAttribute("aria-selected", "true");
});

for (const key of ["k\xff", "a/../b"]) {
  test(`${key} is followed, edited, deleted and put back`, async ({ page, server }) => {
    await ask(server, put(key, "first"), put(`${key}\0`, "next"), put("k", "previous"));
    await page.goto(`#/keys?key_base64=${encodeURIComponent(base64(key))}`);
    await expect(page.locator(".value")).toHaveText("first");
    await button(page, "Edit").click();
    await valueBox(page).fill("mine");
    await ask(server, put(key, "theirs"));
    await expect(page.getByText("The key has changed since you began")).toBeVisible();
    await button(page, "Save").click();
    await save(page, "Save over version 2");
    expect(await valueOf(server, key)).toBe("mine");

    await button(page, "Edit").click();
    await valueBox(page).fill("");
    await save(page);
    expect(await valueOf(server, key)).toBe("");
    await expect(page.getByText("The value is empty")).toBeVisible();
    await confirm(page, "Delete");
    await expect(page.getByText("This key does not exist")).toBeVisible();
    await link(page, "History").click();
    await page.getByRole("navigation", { name: "Versions" }).getByRole("link").last().click();
    await confirm(page, "Put back version 1", "Put back");
    await expect(page.locator(".value")).toHaveText("first");
    expect(await valueOf(server, key)).toBe("first");
    expect((await server.ask("GET", "v1/status")).keys).toBe(3);
  });
}

test("a page may end at one, and such a job can be given back", async ({ page, server }) => {
  await ask(server, ...Array.from({ length: 101 }, (_, n) => put(`q/\xff${100 + n}`, "")));
  await page.goto("#/keys?prefix=q/");
  await page.getByRole("treeitem", { name: "Show more" }).click();
  await expect(page.getByRole("treeitem")).toHaveCount(101);
  await expect(row(page, "q/\\xff200")).toBeVisible();

  await server.ask("POST", "v1/claim?prefix=q/&for=1h");
  await link(page, "Jobs").click();
  await expect(link(page, "q/\\xff100")).toBeVisible();
  await confirm(page, "Give back");
  await expect(page.getByText("No job is claimed")).toBeVisible();
});
