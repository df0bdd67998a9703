import { once } from "node:events";
import { createServer, request } from "node:http";
import { button, expect, link, row, test, valueBox } from "./fixtures.js";

test.beforeEach(async ({ server }) => {
  await server.put("app/db/host", "old");
  await server.put("app/db/host", "new");
  await server.put("zone", "z");
});

test("a link opens the same view elsewhere, and Back retraces each step", async ({
  page,
  context,
}) => {
  await page.goto("/");
  for (const path of ["app/", "app/db/", "app/db/host"]) await row(page, path).click();
  await link(page, "History").click();
  await page.getByRole("link", { name: /^1 ?written/ }).click();
  await expect(page.locator("ins")).toHaveText("old");

  const other = await context.newPage();
  await other.goto(page.url());
  await expect(other.locator("ins")).toHaveText("old");
  await expect(row(other, "app/db/host")).toHaveAttribute("aria-selected", "true");
  await other.close();

  await page.goBack();
  await expect(page.locator("ins")).toHaveText("new");
  await page.goBack();
  await expect(page.locator(".value")).toHaveText("new");
  await page.goBack();
  await expect(page.getByText("Latest changes")).toBeVisible();
});

test("a hidden tab holds no watch, and catches up when it is shown", async ({ page, server }) => {
  const metrics = async () => (await server.fetch("GET", "metrics")).text();
  const setHidden = (value) =>
    page.evaluate((value) => {
      Object.defineProperty(document, "hidden", { value, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"));
    }, value);
  await page.goto("#/keys?key=zone");
  await expect.poll(metrics).toContain("kv_watchers 2\n");
  await setHidden(true);
  await expect.poll(metrics).toContain("kv_watchers 0\n");
  await server.put("zone", "meanwhile");
  await setHidden(false);
  await expect(page.locator(".value")).toHaveText("meanwhile");
});

test("a key is found and edited with the keyboard alone", async ({ page, server }) => {
  const press = (key) => page.keyboard.press(key);
  await page.goto("/");
  await expect(row(page, "app/")).toBeVisible();
  await press("/");
  await press("ArrowDown");
  for (const path of ["app/db/", "app/db/host"]) {
    await press("ArrowRight");
    await expect(row(page, path)).toBeVisible();
    await press("ArrowDown");
  }
  await server.put("app/a", "a row that appears above the focus");
  await expect(row(page, "app/a")).toBeVisible();
  await expect(row(page, "app/db/host")).toBeFocused();
  await press("Enter");
  await expect(button(page, "Edit")).toBeVisible();
  await press("e");
  await expect(valueBox(page)).toBeFocused();
  await press("Control+a");
  await page.keyboard.type("n/e5");
  await press("Control+Enter");
  await expect(button(page, "Edit")).toBeFocused();
  expect(await server.value("app/db/host")).toBe("n/e5");
  await press("5");
  await expect(page).toHaveTitle("Overview · kvgroup");
});

test("the editor keeps the keyboard when its text box is hidden", async ({ page, server }) => {
  // Playwright starts to catch choosers in the background, and a key press would overtake that.
  const chooser = page.waitForEvent("filechooser");
  await server.put("binary", new Uint8Array([0, 255]));
  await page.goto("#/keys?key=binary");
  await button(page, "Edit").press("Enter");
  await expect(button(page, "Upload a file")).toBeFocused();
  await page.keyboard.press("Enter");
  await (await chooser).setFiles({ name: "f", mimeType: "text/plain", buffer: Buffer.from("new") });
  await expect(button(page, "Remove the file")).toBeFocused();
  await page.keyboard.press("Control+Enter");
  await expect(page.locator(".value")).toHaveText("new");
});

test("a narrow, dark window shows one pane at a time, and nothing sticks out", async ({
  page,
  server,
}) => {
  const long = "long".repeat(100);
  await server.put(long, long);
  await page.setViewportSize({ width: 360, height: 700 });
  await page.emulateMedia({ colorScheme: "dark" });
  const fits = async () => {
    const boxes = page.locator("html, main, .split > *");
    expect(
      await boxes.evaluateAll((all) => all.filter((it) => it.scrollWidth > it.clientWidth)),
    ).toEqual([]);
  };
  await page.goto("/");
  await expect(page.locator("html")).toHaveCSS("background-color", "rgb(18, 21, 23)");
  await expect(row(page, long)).toBeVisible();
  await fits();
  await row(page, long).click();
  await expect(page.locator(".value")).toBeInViewport();
  await expect(page.getByRole("tree")).toBeHidden();
  await fits();
  await page.getByRole("link", { name: "All keys" }).click();
  await expect(page.getByRole("tree")).toBeVisible();
  await link(page, "Overview").click();
  await expect(page.getByRole("figure")).toHaveCount(4);
  await fits();
});

test("a narrow window has room for long names of jobs and logs", async ({ page, server }) => {
  const long = `long-${"long".repeat(14)}`;
  await server.put(long, "");
  await server.ask("POST", "v1/claim?prefix=long-&for=1h");
  await server.ask("POST", `v1/logs/${long}/entries`, "line\n".repeat(100));
  await page.setViewportSize({ width: 360, height: 700 });
  await page.goto("#/jobs");
  expect((await link(page, long).boundingBox()).width).toBeGreaterThan(300);
  await expect(button(page, "Give back")).toBeInViewport({ ratio: 1 });
  await page.goto(`#/logs?log=${long}`);
  const pause = await button(page, "Pause").boundingBox();
  expect((await page.getByRole("log").boundingBox()).y).toBeGreaterThan(pause.y + pause.height);
});

test("it works under a proxy's prefix, and takes the proxy's 502 for a server that is gone", async ({
  page,
  server,
}) => {
  const strays = [];
  const proxy = createServer((from, to) => {
    if (!from.url.startsWith("/kv/")) return to.writeHead(404).end(String(strays.push(from.url)));
    const options = {
      method: from.method,
      headers: from.headers,
      path: from.url.slice(3),
      agent: false,
    };
    const onward = request(server.url, options, (answer) => {
      answer.on("error", () => to.destroy()).pipe(to.writeHead(answer.statusCode, answer.headers));
    });
    from
      .pipe(onward)
      .on("error", () => (to.headersSent ? to.destroy() : to.writeHead(502).end("<h1>502</h1>")));
    to.on("close", () => onward.destroy());
  });
  await once(proxy.listen(0, "127.0.0.1").unref(), "listening");

  await page.goto(`http://127.0.0.1:${proxy.address().port}/kv/#/keys?key=zone`);
  await button(page, "Edit").click();
  await valueBox(page).fill("through the proxy");
  await button(page, "Save").click();
  await expect(page.locator(".value")).toHaveText("through the proxy");
  await server.put("zone", "live");
  await expect(page.locator(".value")).toHaveText("live");
  await server.kill();
  await expect(page.locator(".banner")).toContainText("The server does not answer");
  expect(strays).toEqual([]);
  proxy.close().closeAllConnections();
});
