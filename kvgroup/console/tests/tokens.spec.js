import { execSync } from "node:child_process";
import { button, expect, link, row, signIn, test, valueBox } from "./fixtures.js";

test.use({
  tokens:
    "admin-token admin\nread-token read\nshop: app-token write app/\nmetrics-token metrics\nmixed-token read\nmixed-token write app/",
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
  await expect(link(page, "Jobs")).toBeVisible();
  await expect(link(page, "Leases")).toBeHidden();
  await expect(link(page, "New key")).toBeHidden();
  await link(page, "Jobs").click();
  await expect(page.locator(".empty")).toHaveText("No job is claimed");
  await server.ask("POST", "v1/claim?prefix=app/&for=1h");
  await expect(link(page, "app/a")).toBeVisible();
  await expect(button(page, "Give back")).toBeHidden();
  await page.goto("#/logs?log=l");
  await expect(page.getByText("This log was deleted, or never started")).toBeVisible();
  await link(page, "Overview").click();
  await expect(page.getByText("need a token with the grant metrics")).toBeVisible();
  await server.put("c", "");
  await expect(page.getByRole("region", { name: "Keys" })).toHaveText("Keys3");
  await expect(page.getByRole("figure")).toHaveCount(1);
});

test("a token bound to a prefix starts there", async ({ page, server }) => {
  await page.goto("/");
  await signIn(page, "app-token");
  await expect(page.getByRole("searchbox")).toHaveValue("app/");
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

test("a token's sample commands work within its prefix", async ({ page, server }) => {
  await server.ask("DELETE", "v1/keys/app/a");
  await page.goto("/");
  await signIn(page, "app-token");
  await page.getByRole("searchbox").fill("app/some/search");

  const env = { PATH: process.env.PATH, TOKEN: "app-token" };
  for (const [screen, example, result] of [
    ["Keys", "greeting", row(page, "app/greeting")],
    ["Jobs", "resize", button(page, "Give back")],
    ["Logs", "orders", page.getByRole("link", { name: "app/orders" })],
  ]) {
    await link(page, screen).click();
    await expect(page.locator(".command").first()).toContainText(example);
    for (const command of await page.locator(".command").allTextContents())
      execSync(`${command} --fail --silent`, { env });
    await expect(result).toBeVisible();
  }
});

test("only the jobs that a token may write can be given back", async ({ page, server }) => {
  for (const queue of ["app/", "other/"])
    await server.ask("POST", `v1/claim?prefix=${queue}&for=1h`);
  await page.goto("#/jobs");
  await signIn(page, "mixed-token");
  await expect(page.getByRole("region", { name: "Claimed" }).locator("td:last-child")).toHaveText([
    "Give back",
    "",
  ]);
});

test("a token with several prefixes is shown them, and follows a reload", async ({
  page,
  server,
}) => {
  const grants = "admin-token admin\ntwo-token read app/\ntwo-token read other/";
  await server.setTokens(grants);
  server.process.kill("SIGHUP");
  await expect
    .poll(async () => (await server.fetch("GET", "v1/whoami", undefined, "two-token")).ok)
    .toBe(true);
  await page.goto("/");
  await signIn(page, "two-token");
  await link(page.locator(".notice"), "other/").click();
  await row(page, "other/b").click();
  await expect(button(page, "Edit")).toBeDisabled();
  await server.setTokens(`${grants}\ntwo-token write other/`);
  server.process.kill("SIGHUP");
  await expect(button(page, "Edit")).toBeEnabled();
});

for (const token of ["read-token", "app-token", "metrics-token"]) {
  test(`looking around with ${token} is never denied`, async ({ page, server }) => {
    await server.ask("POST", "v1/claim?prefix=app/&for=1h");
    await page.goto("/");
    await signIn(page, token);
    for (const [address, sign] of [
      ["keys?key=app/a", /Claimed for|no grant/],
      ["keys?key=other/b", /read-only|no grant/],
      ["jobs", /Backlog|open only/],
      ["logs?log=other", /never started|no grant/],
      ["overview", /Version/],
    ]) {
      await page.goto(`#/${address}`);
      await expect(page.getByRole("main")).toContainText(sign);
    }
    const metrics = await (await server.fetch("GET", "metrics")).text();
    expect(metrics).toMatch(/result="ok"\} [1-9]/);
    expect(metrics).not.toMatch(/result="(denied|failed)"\} [1-9]/);
    expect(server.log).not.toContain("token refused");
  });
}

test("the overview counts each token's requests", async ({ page, server }) => {
  for (const key of ["app/a", "app/a", "app/a", "other/b", "other/b", "app/none"])
    await server.fetch("GET", `v1/keys/${key}`, undefined, "app-token");
  await server.fetch("GET", "v1/keys", undefined, "wrong-token");
  await page.goto("#/overview");
  await signIn(page, "metrics-token");
  const cells = (name) => page.getByRole("row", { name }).getByRole("cell");
  await expect(cells("shop")).toHaveText(["shop", "3", "2", "1"]);
  await expect(cells("Unknown")).toHaveText(["Unknown tokens", "0", "1", "0"]);
  expect(server.log).toContain("token refused");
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
