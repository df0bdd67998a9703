import { button, expect, link, row, signIn, test, valueBox } from "./fixtures.js";

test.use({
  tokens: "admin-token admin\nread-token read\nshop: app-token write app/\nmetrics-token metrics",
});

test.beforeEach(({ server }) => server.putAll(["app/a", "other/b"]));

test("a token is asked for, stays in its tab, and is forgotten on signing out", async ({
  page,
  context,
}) => {
  await page.goto("#/keys?key=app/a");
  await signIn(page, "wrong-token");
  await expect(page.getByRole("dialog")).toContainText("does not know this token");
  await signIn(page, " admin-token ");
  await expect(page.locator(".value")).toHaveText("v");
  await page.reload();
  await expect(page.locator(".value")).toHaveText("v");
  expect(await context.storageState()).toEqual({ cookies: [], origins: [] });

  await button(page, "Sign out").click();
  await expect(page.getByLabel("Token")).toBeVisible();
  await expect(page.locator(".value")).toBeHidden();
});

test("a read-only token cannot edit, and gets a smaller overview", async ({ page, server }) => {
  await page.goto("#/keys?key=app/a");
  await signIn(page, "read-token");
  await expect(button(page, "Edit")).toBeDisabled();
  await expect(button(page, "Delete")).toBeDisabled();
  await expect(button(page, "Download")).toBeEnabled();
  await link(page, "Leases").click();
  await expect(page.getByText("no grant to write")).toBeVisible();
  await link(page, "Overview").click();
  await expect(page.getByText("need a token with the grant metrics")).toBeVisible();
  await server.put("c", "");
  await expect(page.getByRole("region", { name: "Keys" })).toHaveText("Keys3");
  await expect(page.getByRole("figure")).toHaveCount(1);
});

test("a token bound to a prefix is asked for it once", async ({ page, server }) => {
  await page.goto("/");
  await signIn(page, "app-token");
  await expect(page.getByText("Type a prefix that it was granted")).toBeVisible();
  await page.getByRole("searchbox").pressSequentially("app/");
  await row(page, "app/a").click();
  await button(page, "Edit").click();
  await valueBox(page).fill("changed");
  await button(page, "Save").click();
  await expect(page.locator(".value")).toHaveText("changed");
  expect((await server.entry("app/a")).version).toBe(2);

  await link(page, "Logs").click();
  await expect(page.getByText("No log has this prefix")).toBeVisible();
  await link(page, "Keys").click();
  await expect(row(page, "app/a")).toBeVisible();
  await page.goto("#/keys?key=other/b");
  await expect(page.getByText('no grant to read "other/b"')).toBeVisible();
});

test("an admin sees whose each lease is", async ({ page, server }) => {
  const { id } = await server.ask("POST", "v1/leases?ttl=1h", undefined, "app-token");
  await page.goto("#/leases");
  await signIn(page, "admin-token");
  await expect(page.getByRole("cell").first()).toHaveText(`${id} by shop`);
});

test("a metrics token is led to the overview", async ({ page }) => {
  await page.goto("/");
  await signIn(page, "metrics-token");
  await link(page, "overview").click();
  await expect(page.getByRole("figure")).toHaveCount(4);
});

test("a revoked token is asked for again, and the edit survives", async ({ page, server }) => {
  await page.goto("#/keys?key=app/a");
  await page.getByLabel("Prefix, if").fill("app/");
  await signIn(page, "app-token");
  await expect(row(page, "app/a")).toBeVisible();
  await button(page, "Edit").click();
  await valueBox(page).fill("mine");
  await server.setTokens("admin-token admin");
  server.process.kill("SIGHUP");
  await expect(page.getByRole("dialog")).toContainText("no longer knows the token");
  await signIn(page, "admin-token");
  await expect(page.getByRole("dialog")).toBeHidden();
  await button(page, "Save").click();
  await expect.poll(() => server.value("app/a")).toBe("mine");
});
