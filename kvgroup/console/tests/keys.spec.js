import { readFile } from "node:fs/promises";
import { button, confirm, expect, link, row, test, valueBox } from "./fixtures.js";

test("an empty store shows the first command, and then the key that it stores", async ({
  page,
  server,
}) => {
  await page.goto("/");
  await expect(page.locator(".command")).toHaveText(
    `curl -X PUT -d hello '${server.url}v1/keys/greeting'`,
  );
  await server.put("greeting", "hello");
  await expect(page.getByRole("row", { name: "greeting written" })).toBeVisible();
  await row(page, "greeting").click();
  await expect(page.locator(".value")).toHaveText("hello");
  await server.put("greeting", "hi");
  await expect(page.locator(".value")).toHaveText("hi");
});

test("the tree counts, pages, searches and follows changes", async ({ page, server }) => {
  await server.putAll([
    "a/b/c",
    "a/d",
    "top",
    ...Array.from({ length: 150 }, (_, n) => `many/${100 + n}`),
  ]);
  await page.goto("/");
  await expect(row(page, "a/")).toHaveText("a/2 · 10 B");
  await expect(page.locator("aside footer span")).toHaveText("153 keys · 1.3 KiB");

  await row(page, "many/").click();
  await expect(row(page, "many/199")).toBeVisible();
  await expect(row(page, "many/200")).toBeHidden();
  await page.getByRole("treeitem", { name: "Show more" }).click();
  await expect(row(page, "many/249")).toBeVisible();
  await server.ask("DELETE", "v1/keys/many/249");
  await expect(row(page, "many/249")).toBeHidden();
  await expect(row(page, "many/")).toContainText("149 ·");

  await page.getByRole("searchbox").pressSequentially("many/24");
  await expect(page.getByRole("treeitem")).toHaveCount(9);
  await page.goBack();
  await expect(row(page, "top")).toBeVisible();
  await expect(page.getByRole("searchbox")).toHaveValue("");
});

test("the total covers folders beyond the first page of counts", async ({ page, server }) => {
  for (const part of ["a", "b"])
    await server.putAll(Array.from({ length: 600 }, (_, n) => `${part}${n}/k`));
  await page.goto("/");
  await expect(page.locator("aside footer")).toContainText("1,200 keys");
});

test("JSON is laid out with its numbers and order as they were written", async ({
  page,
  server,
}) => {
  const stored = String.raw`{"2":12345678901234567890,"1":[1.0,{ },"a\"{,:"]}`;
  await server.put("doc", stored);
  await page.goto("#/keys?key=doc");
  const text = () => page.locator(".value").textContent();
  expect(await text()).toBe(
    '{\n  "2": 12345678901234567890,\n  "1": [\n    1.0,\n    { },\n    "a\\"{,:"\n  ]\n}',
  );
  await button(page, "As stored").click();
  expect(await text()).toBe(stored);
});

test("a file is uploaded, shown as bytes, downloaded and deleted", async ({ page, server }) => {
  const buffer = Buffer.from(Array.from({ length: 5000 }, (_, n) => n % 256));
  await page.goto("#/keys?prefix=files/&new=");
  await page
    .locator("input[type=file]")
    .setInputFiles({ name: "a.bin", mimeType: "image/png", buffer });
  await button(page, "Save").click();
  await expect(page.locator(".value")).toContainText("0040 40 41 42 43");
  expect((await server.entry("files/a.bin")).value_base64).toBe(buffer.toString("base64"));

  await button(page, "Edit").click();
  await page.getByLabel("Expires in").fill("1h");
  await button(page, "Save").click();
  await expect(row(page, "files/a.bin")).toContainText("expires");

  const [download] = await Promise.all([
    page.waitForEvent("download"),
    button(page, "Download").click(),
  ]);
  expect(download.suggestedFilename()).toBe("a.bin");
  expect(await readFile(await download.path())).toEqual(buffer);

  await confirm(page, "Delete");
  await expect(page.getByText("This key does not exist")).toBeVisible();
  expect(await server.entry("files/a.bin")).toBeNull();
});

test("markup in keys, values and logs stays text on every screen", async ({ page, server }) => {
  const markup = `<img src=x onerror=alert(1)><b id="planted">&amp;'"</b><script>alert(2)</script>`;
  const key = `<i id=planted>/${markup}`;
  const isInert = () => expect(page.locator("#planted, main img, main script")).toHaveCount(0);
  await server.put(key, markup);
  await server.put(key, JSON.stringify({ [markup]: markup }));
  await server.ask("PUT", `v1/logs/${encodeURIComponent(markup)}/entries/0`, markup);
  await server.ask("POST", "v1/claim?prefix=%3C&for=1h");

  await page.goto("#/jobs");
  await expect(link(page, key)).toBeVisible();
  await isInert();
  await link(page, key).click();
  await expect(page.getByRole("heading", { level: 2 })).toHaveText(key);
  await expect(row(page, key)).toBeVisible();
  await expect(page.locator(".value .string")).toHaveText(JSON.stringify(markup));
  await button(page, "Delete").click();
  await expect(page.getByRole("dialog")).toContainText(key);
  await isInert();
  await button(page, "Cancel").click();
  await link(page, "History").click();
  await page.getByRole("link", { name: /^2 ?written/ }).click();
  await expect(page.locator("del")).toHaveText(markup);
  await isInert();
  await link(page, "Logs").click();
  await page.getByRole("link", { name: markup }).click();
  await expect(page.getByRole("log")).toContainText(markup);
  await isInert();
});

test("awkward names reach their own keys, and invalid ones are refused", async ({
  page,
  server,
}) => {
  for (const key of ["/a//b/", "100% +é?x=1&y#z", " a\\b ", "%2e%2e"]) {
    await page.goto("#/keys?new=");
    await page.getByRole("textbox", { name: "Key", exact: true }).fill(key);
    await valueBox(page).fill(`of ${key}`);
    await button(page, "Save").click();
    await expect(page.locator(".value")).toHaveText(`of ${key}`);
    await expect(page.getByRole("treeitem", { selected: true })).toHaveAttribute("title", key);
    expect(await server.value(key)).toBe(`of ${key}`);
  }
  await page.goto("#/keys?new=");
  for (const [key, error] of [
    ["..", "cannot be . or .."],
    ["a/../b", "is not valid"],
  ]) {
    await page.getByRole("textbox", { name: "Key", exact: true }).fill(key);
    await button(page, "Save").click();
    await expect(page.locator(".editor")).toContainText(error);
  }
});

test("the tree sorts by size, also past the first page of names", async ({ page, server }) => {
  await server.putAll(Array.from({ length: 150 }, (_, n) => `f${100 + n}/k`));
  await server.put("f249/large", "x".repeat(5000));
  await server.put("z", "x".repeat(1000));
  await page.goto("/");
  await button(page, "Largest first").click();
  const rows = page.getByRole("treeitem");
  await expect(rows.first()).toContainText("f249/");
  await expect(rows.nth(1)).toHaveAttribute("title", "z");
  await expect(rows).toHaveCount(101);
  await button(page, "Largest first").click();
  await expect(rows.first()).toContainText("f100/");
});

test("a key past the first page of its folder has a row", async ({ page, server }) => {
  await server.putAll(Array.from({ length: 300 }, (_, n) => `a/${100 + n}`).concat("a/z/k"));
  for (const key of ["a/350", "a/399", "a/z/k"]) {
    await page.goto(`#/keys?key=${key}`);
    await expect(row(page, key)).toHaveAttribute("aria-selected", "true");
    await expect(row(page, key)).toBeInViewport();
  }
});

test("the latest changes follow the open folder, and show more of a large version", async ({
  page,
  server,
}) => {
  await server.put("b/k", "");
  await server.putAll(Array.from({ length: 50 }, (_, n) => `a/${n}`));
  await page.goto("/");
  const changes = page.locator("tbody tr");
  await expect(changes).toHaveCount(30);
  await button(page, "Show more").click();
  await expect(changes).toHaveCount(51);
  await expect(button(page, "Show more")).toBeHidden();

  await row(page, "b/").click();
  await expect(page.getByRole("heading", { level: 2 })).toHaveText("Latest changes in b/");
  await page.reload();
  await expect(changes).toHaveText([/^b\/k/]);
  await expect(row(page, "b/k")).toBeVisible();
  await row(page, "b/").click();
  await expect(changes).toHaveCount(30);
});

test("a JSON string of 7 MiB is shown and compared", async ({ page, server }) => {
  const json = (end) => JSON.stringify({ text: "\n".repeat(3_670_000), end });
  await server.put("k", json(1));
  await server.put("k", json(2));
  await page.goto("#/keys?key=k");
  await expect(page.locator(".member")).toHaveText('"text"');
  await link(page, "History").click();
  await expect(page.locator("ins")).toHaveText('"end": 2');
});
