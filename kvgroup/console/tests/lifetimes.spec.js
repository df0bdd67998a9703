// A key gets the lifetime that the page shows, and a claimed job keeps its claim.

import { button, confirm, edit, expect, save, signIn, test, valueBox } from "./fixtures.js";

const lease = async (server, token) =>
  (await server.ask("POST", "v1/leases?ttl=1h", undefined, token)).id;

async function lifetime(server) {
  const { value, expires_at, lease } = await server.entry("k");
  const hours = expires_at && Math.round((Date.parse(expires_at) - Date.now()) / 3_600_000);
  return { value, hours, lease };
}

for (const [mine, theirs, change, stored] of [
  ["", "ttl=2h", /expires at .* → never expires/, {}],
  ["", "lease=1", /ends with lease 1 → never expires/, {}],
  ["ttl=2h", "", /never expires → expires at/, { hours: 2 }],
  ["lease=1", "ttl=2h", /expires at .* → ends with lease 1/, { lease: 1 }],
]) {
  test(`saving "${mine}" over "${theirs}" stores what the field shows`, async ({
    page,
    server,
  }) => {
    await lease(server);
    await server.put("k", "base", mine);
    await edit(page, "k", "mine");
    await server.put("k", "theirs", theirs);
    await button(page, "Save").click();
    await expect(page.locator(".lifetime")).toHaveText(change);
    await save(page, "Save over version 3");
    expect(await lifetime(server)).toEqual({ value: "mine", ...stored });
  });
}

test("a key whose lease has ended can take the one that it has now", async ({ page, server }) => {
  const [old, next] = [await lease(server), await lease(server)];
  await server.put("k", "base", `lease=${old}`);
  await edit(page, "k", "mine");
  await server.ask("DELETE", `v1/leases/${old}`);
  await server.put("k", "theirs", `lease=${next}`);
  await button(page, "Save").click();
  await expect(page.getByText(`Lease ${old} has ended`)).toBeVisible();
  await button(page, "Keep that lifetime").click();
  await save(page, "Save over version 5");
  expect(await lifetime(server)).toEqual({ value: "mine", lease: next });
});

test("a key that expires during the edit needs a new lifetime", async ({ page, server }) => {
  await page.goto("#/keys?key=k");
  await expect(page.getByText("This key does not exist")).toBeVisible();
  await server.put("k", "base", "ttl=5s");
  await edit(page, "k", "mine");
  await expect.poll(() => server.entry("k")).toBeNull();
  await button(page, "Save").click();
  await button(page, "Create it again").click();
  await expect(page.getByText("The deadline of version 1 has passed")).toBeVisible();
  expect(await server.entry("k")).toBeNull();
  await page.getByLabel("Expires in").fill("2h");
  await save(page, "Create it again");
  expect(await lifetime(server)).toEqual({ value: "mine", hours: 2 });
});

test("a version is put back with its own lifetime", async ({ page, server }) => {
  await server.put("k", "good", "ttl=2h");
  await server.put("k", "good");
  await page.goto("#/keys?key=k&tab=history");
  await expect(page.locator(".lifetime")).toHaveText(/expires at .* → never expires/);
  await button(page, "Put back version 1").click();
  await expect(page.getByRole("dialog")).toContainText("The key expires at");
  await button(page.getByRole("dialog"), "Put back").click();
  await expect(page.getByRole("dialog")).toBeHidden();
  expect(await lifetime(server)).toEqual({ value: "good", hours: 2 });
});

test("an expired version is put back only with a new lifetime", async ({ page, server }) => {
  await server.put("k", "old", "ttl=1ms");
  await page.goto("#/keys?key=k&tab=history");
  await confirm(page, "Put back version 1", "Put back");
  await expect(page.getByRole("dialog")).toContainText("The deadline of version 1 has passed");
  await page.getByLabel("Expires in").fill("never");
  await button(page.getByRole("dialog"), "Put back").click();
  await expect(page.getByRole("dialog")).toBeHidden();
  expect(await lifetime(server)).toEqual({ value: "old" });
});

test.describe(() => {
  test.use({ tokens: "admin-token admin\nada: ada-token write\nbob: bob-token write" });

  for (const bad of ["ttl=1h", "lease=1"]) {
    test(`putting back undoes another token's ${bad}`, async ({ page, server }) => {
      await lease(server, "bob-token");
      await server.put("k", "good");
      await server.put("k", "bad", bad, "bob-token");
      await page.goto("#/keys?key=k&tab=history");
      await signIn(page, "ada-token");
      await button(page, "Put back version 2").click();
      await expect(page.getByRole("dialog")).toContainText("The key never expires");
      await button(page.getByRole("dialog"), "Put back").click();
      await expect(page.getByRole("dialog")).toBeHidden();
      expect(await lifetime(server)).toEqual({ value: "good" });
    });
  }
});

test("a new key is not called saved because one with its value exists", async ({
  page,
  server,
}) => {
  await server.put("k", "same", "ttl=2h");
  await page.goto("#/keys?prefix=k&new=");
  await valueBox(page).fill("same");
  await button(page, "Save").click();
  await expect(page.getByText("This key already exists")).toBeVisible();
  await expect(page.locator("#toasts")).toBeEmpty();
  await save(page, "Save over version 1");
  expect(await lifetime(server)).toEqual({ value: "same" });
});

test("a job is not written while it is claimed", async ({ page, server }) => {
  const claim = async () => (await server.ask("POST", "v1/claim?prefix=jobs/&for=1h")).keys;
  const refusal = page.getByText("A worker has claimed this job");
  await server.put("jobs/1", "base");
  await edit(page, "jobs/1", "mine");
  await claim();
  await button(page, "Save").click();
  await button(page, "Save over version 2").click();
  await expect(refusal).toBeVisible();
  await confirm(page, "Discard mine", "Discard");

  await page.goto("#/keys?key=jobs/1&tab=history");
  await confirm(page, "Put back version 1", "Put back");
  await expect(refusal).toBeVisible();
  await button(page, "Cancel").click();

  await edit(page, "jobs/1", "mine");
  await button(page, "Save").click();
  await expect(refusal).toBeVisible();
  expect(await claim()).toEqual([]);

  await page.goto("#/jobs");
  await confirm(page, "Give back");
  await expect(page.getByText("No job is claimed")).toBeVisible();
  await page.goBack();
  await button(page, "Save").click();
  await save(page, "Save over version 3");
  expect(await claim()).toMatchObject([{ value: "mine" }]);
});
