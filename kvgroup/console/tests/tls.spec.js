// The console under TLS, over both versions of HTTP, and with a client certificate.

import { button, edit, expect, link, row, save, signIn, test } from "./fixtures.js";

test.use({
  hasTls: true,
  ignoreHTTPSErrors: true,
  tokens: "admin-token admin\nreader: read-token read",
});

function protocols(page) {
  return page.evaluate(() => {
    const requests = performance
      .getEntriesByType("resource")
      .filter((it) => it.name.includes("/v1/"));
    return [...new Set(requests.map((it) => it.nextHopProtocol).filter(Boolean))];
  });
}

/** @returns the protocols that it took */
async function editAndFollow(page, server) {
  await server.put("k", "base");
  await page.goto("/");
  await signIn(page, "admin-token");
  await edit(page, "k", "mine");
  await save(page);
  expect(await server.value("k")).toBe("mine");
  await server.put("k", "live");
  await expect(page.locator(".value")).toHaveText("live");
  await server.kill();
  await expect(page.locator(".light")).toHaveText("No answer");
  await server.start();
  await server.put("k", "back");
  await expect(page.locator(".value")).toHaveText("back");
  return protocols(page);
}

test("it works over HTTP/2, in more windows than HTTP/1.1 has connections for", async ({
  page,
  context,
  server,
}) => {
  expect(await editAndFollow(page, server)).toEqual(["h2"]);
  const others = [];
  for (let n = 0; n < 3; n += 1) {
    const other = await context.newPage();
    await other.goto("#/keys?key=k");
    await signIn(other, "read-token");
    await expect(other.locator(".value")).toHaveText("back");
    others.push(other);
  }
  await server.put("k", "everywhere");
  for (const it of [page, ...others]) await expect(it.locator(".value")).toHaveText("everywhere");
});

test("it works over HTTP/1.1", async ({ playwright, launchOptions, server }) => {
  const args = [...launchOptions.args, "--disable-http2"];
  const browser = await playwright.chromium.launch({ ...launchOptions, args });
  try {
    const page = await browser.newPage({ baseURL: server.url, ignoreHTTPSErrors: true });
    expect(await editAndFollow(page, server)).toEqual(["http/1.1"]);
  } finally {
    await browser.close();
  }
});

test.describe(() => {
  test.use({
    clientCertificates: ({ server }, use) =>
      use([{ origin: new URL(server.url).origin, ...server.certify("reader") }]),
  });

  test("a read-only certificate needs no token, and is offered no write", async ({
    page,
    server,
  }) => {
    await server.put("k", "v");
    await page.goto("/");
    await row(page, "k").click();
    await expect(page.locator(".account")).toHaveText("reader");
    await expect(button(page, "Edit")).toBeDisabled();
    await expect(button(page, "Delete")).toBeDisabled();
    await expect(link(page, "New key")).toBeHidden();
    await expect(link(page, "Leases")).toBeHidden();
  });
});
