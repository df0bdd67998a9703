import { utimes, writeFile } from "node:fs/promises";
import { join } from "node:path";
import {
  button,
  confirm,
  edit,
  expect,
  link,
  row,
  save,
  signIn,
  test,
  valueBox,
} from "./fixtures.js";

test("a conflict shows both sides and loses neither", async ({ page, server }) => {
  await server.put("k", "base");
  await edit(page, "k", "mine");
  await server.put("k", "theirs");
  await expect(page.getByText("The key has changed since you began")).toBeVisible();
  await button(page, "Save").click();
  await expect(page.locator(".sides .value")).toHaveText("theirs");
  await expect(valueBox(page)).toHaveValue("mine");
  expect(await server.value("k")).toBe("theirs");

  await server.put("k", "a third");
  await expect(page.locator(".sides .value")).toHaveText("a third");
  await valueBox(page).fill("a third\nmine");
  await expect(page.locator("ins")).toHaveText("mine");
  await expect(button(page, "Save over version 3")).toBeEnabled();
  await valueBox(page).press("Control+Enter");
  await expect(valueBox(page)).toBeHidden();
  expect(await server.value("k")).toBe("a third\nmine");
});

test("a conflict is not overwritten in the moment that it appears", async ({ page, server }) => {
  await server.put("k", "base");
  await page.clock.install();
  await edit(page, "k", "mine");
  await server.put("k", "theirs");
  await page.clock.pauseAt(Date.now() + 60_000);
  await valueBox(page).press("Control+Enter");
  await expect(button(page, "Save over version 2")).toBeDisabled();
  await valueBox(page).press("Control+Enter");
  await button(page, "Save over version 2").dispatchEvent("click");
  await page.clock.resume();
  await expect(button(page, "Save over version 2")).toBeEnabled();
  await page.getByLabel("Expires in").press("Enter");
  await expect(valueBox(page)).toBeEditable();
  expect(await server.value("k")).toBe("theirs");
});

test("a conflict's buttons stay in view, however long its diff is", async ({ page, server }) => {
  await server.put("k", "base");
  await edit(page, "k", "mine\n".repeat(100));
  await server.put("k", "theirs\n".repeat(100));
  await valueBox(page).press("Control+Enter");
  await expect(button(page, "Save over version 2")).toBeInViewport({ ratio: 1 });
  await expect(page.getByText("changed by another write")).toBeInViewport();
});

test("Enter in a new key's name goes on to its value", async ({ page, server }) => {
  await page.goto("#/keys?new=");
  await page.getByRole("textbox", { name: "Key", exact: true }).pressSequentially("k\n");
  await expect(valueBox(page)).toBeFocused();
  await page.keyboard.type("v");
  await save(page);
  expect(await server.entry("k")).toMatchObject({ value: "v", version: 1 });
});

test("a file that changed after it was chosen is named", async ({ page, server }) => {
  const path = join(server.directory, "notes");
  await page.goto("#/keys?new=");
  for (const text of ["", "old"]) {
    await writeFile(path, text);
    await utimes(path, 1, 1);
    await page.locator("input[type=file]").setInputFiles(path);
    await expect(page.getByText(`the file notes, of ${text.length} B`)).toBeVisible();
    await writeFile(path, "newer");
    await button(page, "Save").click();
    await expect(page.getByText("The file notes has changed")).toBeVisible();
  }
  await page.locator("input[type=file]").setInputFiles(path);
  await button(page, "Save").click();
  await expect(page.locator(".value")).toHaveText("newer");
});

test("a long value is checked at a pause in the typing, not at each key", async ({
  page,
  server,
}) => {
  await server.put("k", JSON.stringify(["x".repeat(1 << 20)]));
  await page.clock.install();
  await page.goto("#/keys?key=k");
  await button(page, "Edit").click();
  await page.clock.pauseAt(Date.now() + 60_000);
  await page.keyboard.type("ab");
  const remark = page.getByText("This was JSON, and now it is not");
  await expect(remark).toBeHidden();
  await page.clock.resume();
  await expect(remark).toBeVisible();
});

test("a diff marks white space, and says when it has indented JSON", async ({ page, server }) => {
  await server.put("k", '{\n  "a": "x y"\n}');
  await server.put("k", '{\n\t"a": "x\u00a0y" \n}');
  await page.goto("#/keys?key=k&tab=history");
  await expect(page.locator("ins .tab")).toHaveCount(1);
  await expect(page.locator("ins .spaces")).toHaveCount(2);
  await expect(page.locator("ins [data-code]")).toHaveAttribute("data-code", "U+00A0");
  await server.put("k", '{"a":1}');
  await expect(page.getByText("The JSON is indented for this diff")).toBeVisible();
});

test("a new key does not replace one, and a deleted one does not come back unasked", async ({
  page,
  server,
}) => {
  await server.put("k", "theirs");
  await page.goto("#/keys?prefix=k&new=");
  await valueBox(page).fill("mine");
  await button(page, "Save").click();
  await expect(page.locator(".sides .value")).toHaveText("theirs");
  await confirm(page, "Discard mine", "Discard");
  expect(await server.value("k")).toBe("theirs");

  await edit(page, "k", "mine");
  await server.ask("DELETE", "v1/keys/k");
  await button(page, "Save").click();
  await expect(page.getByText("This key was deleted")).toBeVisible();
  expect(await server.entry("k")).toBeNull();
  await save(page, "Create it again");
  expect(await server.value("k")).toBe("mine");
});

test("a delete spares a value that the user has not seen", async ({ page, server }) => {
  await server.put("k", "seen");
  await page.goto("#/keys?key=k");
  await button(page, "Delete").click();
  await server.put("k", "unseen");
  await button(page.getByRole("dialog"), "Delete").click();
  await expect(page.getByRole("dialog")).toContainText("The key has changed");
  expect(await server.value("k")).toBe("unseen");
});

test("an edit keeps line ends, a byte order mark, a deadline and a lease", async ({
  page,
  server,
}) => {
  await server.put("dos", "\ufeffa\r\nb\r\n", "ttl=1h");
  const deadline = Date.parse((await server.entry("dos")).expires_at);
  await page.goto("#/keys?key=dos");
  await button(page, "Edit").click();
  await page.keyboard.press("Control+End");
  await page.keyboard.type("c\n");
  await save(page);
  const { value, expires_at } = await server.entry("dos");
  expect(value).toBe("\ufeffa\r\nb\r\nc\r\n");
  expect(Math.abs(Date.parse(expires_at) - deadline)).toBeLessThan(60_000);

  const { id } = await server.ask("POST", "v1/leases?ttl=1h");
  await server.put("leased", "old", `lease=${id}`);
  await edit(page, "leased", "new");
  await save(page);
  expect(await server.entry("leased")).toMatchObject({ value: "new", lease: id });

  await edit(page, "dos", "for good");
  await page.getByLabel("Expires in").fill("never");
  await save(page);
  expect(await server.entry("dos")).not.toHaveProperty("expires_at");
});

test("JSON can be indented, and a slip in it is pointed out", async ({ page, server }) => {
  await server.put("k", '{"a":1}');
  await edit(page, "k", '{"a":2,}');
  await expect(page.getByText("This was JSON, and now it is not")).toBeVisible();
  await valueBox(page).fill('{"a":2}');
  await button(page, "Indent").click();
  await save(page);
  expect(await server.value("k")).toBe('{\n  "a": 2\n}');
});

test("JSON after a byte order mark is JSON, and keeps the mark", async ({ page, server }) => {
  await server.put("k", '\ufeff{"a":1}');
  await page.goto("#/keys?key=k");
  await expect(page.locator(".member")).toHaveText('"a"');
  await button(page, "Edit").click();
  await button(page, "Indent").click();
  await save(page);
  expect(await server.value("k")).toBe('\ufeff{\n  "a": 1\n}');
});

test("a diff shows a change that is far into a long line", async ({ page, server }) => {
  const lines = (word) => ["a".repeat(5000), "b".repeat(9000)].map((it) => it + word + it);
  await server.put("k", lines("OLD").join("\n"));
  await server.put("k", lines("NEW").join("\n"));
  await page.goto("#/keys?key=k&tab=history");
  await expect(page.locator("del")).toHaveText([/^…a+OLDa+…$/, /^…b+OLDb+…$/]);
  await expect(page.locator("ins")).toHaveText([/^…a+NEWa+…$/, /^…b+NEWb+…$/]);
});

test("a draft outlasts other screens and the server itself", async ({ page, server }) => {
  await server.put("k", "base");
  await edit(page, "k", "mine");
  await link(page, "Logs").click();
  await expect(page.getByText("No logs")).toBeVisible();
  await page.goBack();
  await expect(valueBox(page)).toHaveValue("mine");

  await server.kill();
  await expect(page.locator(".banner")).toContainText("The server does not answer");
  await button(page, "Save").click();
  await expect(page.getByText("It is safe to save again")).toBeVisible();
  await server.start();
  await expect(page.locator(".banner")).toBeHidden();
  await save(page);
  expect(await server.value("k")).toBe("mine");
  await server.put("later", "");
  await expect(row(page, "later")).toBeVisible();
});

test.describe(() => {
  test.use({ tokens: "ops: admin-token admin\ndeploy: deploy-token write" });

  test("the history tells who changed what, and puts a version back", async ({ page, server }) => {
    await server.put("k", '{"a":1,"b":2,"c":3}');
    await server.put("k", '{"a":1,"b":20,"c":3}', "", "deploy-token");
    await page.goto("#/keys?key=k&tab=history");
    await page.getByLabel("Token").fill("admin-token");
    await button(page, "Continue").click();
    const versions = page.getByRole("navigation", { name: "Versions" }).getByRole("link");
    await expect(versions).toHaveText([/^2written.+ by deploy$/, /^1written.+ by ops$/]);
    await expect(page.locator("del")).toHaveText('"b": 2,');
    await expect(page.locator("ins")).toHaveText('"b": 20,');

    await button(page, "Put back version 1").click();
    await server.ask("DELETE", "v1/keys/k");
    await button(page.getByRole("dialog"), "Put back").click();
    await expect(page.getByRole("dialog")).toContainText("The key has changed");
    await button(page, "Cancel").click();

    await expect(versions.first()).toContainText("deleted");
    await versions.last().click();
    await confirm(page, "Put back version 1", "Put back");
    await expect(page.locator(".value")).toContainText('"b": 2,');
    expect(await server.value("k")).toBe('{"a":1,"b":2,"c":3}');
  });

  test("a link to an old version shows its author", async ({ page, server }) => {
    for (let n = 0; n < 55; n += 1) await server.put("k", `${n}`);
    await page.goto("#/keys?key=k&tab=history&version=2");
    await signIn(page, "admin-token");
    await expect(page.getByRole("heading", { name: /^Version 2 .* by ops$/ })).toBeVisible();
    await expect(page.locator(".history [aria-current]")).toHaveText(/^2written/);
  });
});
