import { button, confirm, expect, link, test } from "./fixtures.js";

test("a lease shows its time left, and can be revoked", async ({ page, server }) => {
  await page.goto("#/leases");
  await expect(page.getByText("No leases")).toBeVisible();
  const { id } = await server.ask("POST", "v1/leases?ttl=1h");
  await server.put("held", "", `lease=${id}`);
  await expect(page.getByRole("cell")).toHaveText([`${id}`, "", /^5\dm/, "1h", "1", "Revoke"]);
  await confirm(page, "Revoke");
  await expect(page.getByText("No leases")).toBeVisible();
  expect(await server.entry("held")).toBeNull();
});

test("revoking never deletes more keys than it counts", async ({ page, server }) => {
  const { id } = await server.ask("POST", "v1/leases?ttl=1h");
  await page.goto("#/leases");
  await button(page, "Revoke").click();
  const dialog = page.getByRole("dialog");
  await expect(dialog).toContainText("its 0 keys");
  for (const key of "ab") await server.put(key, "", `lease=${id}`);
  await expect(dialog).toContainText("its 2 keys");

  const joinFirst = async (route) => {
    await server.put("c", "", `lease=${id}`);
    await route.continue();
  };
  await page.route(/max_keys/, joinFirst, { times: 1 });
  await button(dialog, "Revoke").click();
  await expect(dialog).toContainText(/its 3 keys.*it is not revoked/);
  expect(await server.value("a")).toBe("");
  await button(dialog, "Revoke").click();
  await expect(page.getByText("No leases")).toBeVisible();
});

test("a claimed job is listed, and can be given back", async ({ page, server }) => {
  await server.putAll(["jobs/1", "jobs/2"]);
  await server.ask("POST", "v1/claim?prefix=jobs/&for=1h");
  await page.goto("#/jobs");
  const cells = page.getByRole("region", { name: "Claimed" }).getByRole("cell");
  await expect(cells).toHaveText(["jobs/1", "1 B", "1", /^5\dm/, "Give back"]);
  await confirm(page, "Give back");
  await expect(page.getByText("No job is claimed")).toBeVisible();
  const { keys } = await server.ask("POST", "v1/claim?prefix=jobs/");
  expect(keys).toMatchObject([{ key: "jobs/1", attempts: 2 }]);
});

test("a queue shows its backlog, its oldest job and its delayed jobs", async ({ page, server }) => {
  const push = async (path) => (await server.ask("POST", `v1/keys/${path}`, "job")).key;
  await server.putAll(["config/a", "by-hand/1"]);
  await push("app/idle/");
  const [, oldest] = [await push("mail/"), await push("mail/"), await push("mail/")];
  const late = await push("mail/?delay=1h");
  await server.ask("POST", "v1/claim?prefix=mail/&for=1h");
  await page.goto("#/jobs");
  const cells = (name) => page.getByRole("region", { name }).getByRole("cell");
  const age = /just now|ago/;
  await expect(cells("Backlog")).toHaveText([
    "app/idle/",
    "1",
    "0",
    "0",
    age,
    "mail/",
    "2",
    "1",
    "1",
    age,
  ]);
  await expect(cells("Delayed")).toHaveText([late, "3 B", /^(5\dm|1h)/]);
  await cells("Backlog").last().getByRole("link").click();
  await expect(page.getByRole("heading", { level: 2 })).toHaveText(oldest);

  await page.goto(`#/keys?key=${late}`);
  await expect(page.locator(".facts")).toContainText("Delayed for");
  await button(page, "Edit").click();
  await button(page, "Save").click();
  await expect(page.getByText("would end the delay")).toBeVisible();
  await page.goto("#/jobs?prefix=by-hand/");
  await expect(cells("Backlog")).toHaveText(["by-hand/", "1", "0", "0", age]);
});

test("a log is followed at its end, and can be read backwards", async ({ page, server }) => {
  const ops = Array.from({ length: 450 }, (_, seqno) => ({
    op: "append",
    log: "a/b",
    seqno,
    value: `entry ${seqno}`,
  }));
  await server.ask("POST", "v1/txn", JSON.stringify({ ops }));
  await page.goto("#/logs");
  await page.getByRole("link", { name: "a/b" }).click();
  const entries = page.getByRole("log").locator("bdi");
  await expect(entries.last()).toHaveText("entry 449");
  await server.ask("POST", "v1/logs/a%2Fb/entries", "live");
  await expect(page.getByText("live", { exact: true })).toBeInViewport();
  await expect(entries).toHaveCount(200);
  await page.setViewportSize({ width: 1280, height: 500 });
  await server.ask("POST", "v1/logs/a%2Fb/entries", "shrunk");
  await expect(page.getByText("shrunk")).toBeInViewport();

  await button(page, "Earlier").click();
  await expect(entries.first()).toHaveText("entry 52");
  await server.ask("POST", "v1/logs/a%2Fb/entries", new Uint8Array([0, 1, 2]));
  await expect(page.getByText("Entries 0 to 452")).toBeVisible();
  await expect(entries.last()).toHaveText("entry 251");
  await button(page, "Later").click();
  await expect(page.getByText("entry 252")).toBeInViewport();
  await button(page, "Earlier").click();
  await expect(page.getByText("entry 251")).toBeInViewport();
  await button(page, "Follow").click();
  await expect(entries.last()).toHaveText("(3 B that are not text)");
});

test("a short log can be paused", async ({ page, server }) => {
  await server.ask("POST", "v1/logs/l/entries", "a");
  await page.goto("#/logs?log=l");
  const entries = page.getByRole("log").locator("bdi");
  await button(page, "Pause").click();
  await server.ask("POST", "v1/logs/l/entries", "b");
  await expect(page.getByText("Entries 0 to 1")).toBeVisible();
  await expect(entries).toHaveText(["a"]);
  await button(page, "Follow").click();
  await expect(entries).toHaveText(["a", "b"]);
});

test("a long entry, or one that is not text, can be read whole", async ({ page, server }) => {
  const long = `${"x".repeat(5000)} end`;
  for (const value of ["short", long, new Uint8Array([0, 255])])
    await server.ask("POST", "v1/logs/l/entries", value);
  await page.goto("#/logs?log=l");
  for (const [index, text] of [long, "00 ff"].entries()) {
    await button(page, "Show all").nth(index).click();
    await expect(page.getByRole("dialog").locator(".value")).toContainText(text);
    await button(page, "Close").click();
  }
});

test("a closed log is told from one that does not exist yet", async ({ page, server }) => {
  await server.ask("POST", "v1/logs/closed/entries", "a");
  await server.ask("DELETE", "v1/logs/closed");
  await page.goto("#/logs?log=closed");
  await expect(page.getByText("Its name is closed")).toBeVisible();
  await page.goto("#/logs?log=new");
  await expect(page.getByText("This log does not exist")).toBeVisible();
  expect((await server.ask("GET", "v1/status")).version).toBe(2);
});

test("the overview records behind other screens, and has a run's batch size", async ({
  page,
  server,
}) => {
  await page.goto("#/overview");
  const figures = page.getByRole("figure", { name: "Batch size" }).locator("dd");
  await expect(page.getByRole("figure").first().locator("dd")).toHaveText(["0", "0"]);
  await link(page, "Leases").click();
  await expect(page.getByText("No leases")).toBeVisible();
  await server.put("k", "");
  for (let n = 0; n < 3; n += 1) await page.waitForResponse("**/metrics");
  await link(page, "Overview").click();
  await expect(figures).toHaveText(["–", "1", "1"]);
});

test("a log that was started again shows none of its old entries", async ({ page, server }) => {
  await server.ask("POST", "v1/logs/l/entries", "old");
  await page.goto("#/logs?log=l");
  const entries = page.getByRole("log").locator("bdi");
  await expect(entries).toHaveText(["old"]);
  await page.waitForRequest(/wait=/);
  await server.ask("DELETE", "v1/logs/l?forget=true");
  for (const value of ["a", "b"]) await server.ask("POST", "v1/logs/l/entries", value);
  await expect(entries).toHaveText(["a", "b"]);
});

test.describe(() => {
  test.use({ flags: "--archive archive --archive-every 1h" });

  test("the overview shows how far the archive is behind", async ({ page, server }) => {
    await page.goto("#/overview");
    const tile = page.getByRole("region", { name: "Archive" });
    await expect(tile).toContainText("Up to date");
    await server.put("a", "");
    await expect(tile).toContainText(/\d ?m?s behind/);
  });
});

test.describe(() => {
  test.use({ flags: "--archive archive --standby" });

  test("the overview names the archive's owner, and follows its standby", async ({
    page,
    server,
  }) => {
    await page.goto("#/overview");
    const { owner } = (await server.ask("GET", "v1/status")).archive;
    await expect(page.getByRole("region", { name: "Archive" })).toContainText(`owned by ${owner}`);
    const standbys = page.getByRole("region", { name: "Standbys" });
    await expect(standbys).toContainText("No standby is ready");
    server.startStandby();
    await server.put("k", "");
    const { version } = await server.ask("GET", "v1/status");
    await expect(standbys.getByRole("cell")).toHaveText([owner, String(version), /\d ?m?s$/]);
    await expect(standbys).not.toContainText("No standby is ready");

    const json = await server.ask("GET", "v1/status");
    json.archive.standbys[0].problem = "the store does not fit";
    await page.route("**/v1/status", (route) => route.fulfill({ json }));
    await expect(standbys).toContainText(/No standby is ready.*The store does not fit/);
  });
});

test.describe(() => {
  test.use({ flags: "--max-memory 1MiB" });

  test("the overview charts writes, and says what to do when memory is full", async ({
    page,
    server,
  }) => {
    await page.goto("#/overview");
    await expect(page.getByRole("region", { name: "Memory" })).toContainText("of 1 MiB");
    await expect(page.getByRole("region", { name: "Disk" }).getByRole("progressbar")).toBeVisible();
    await expect(page.getByRole("region", { name: "Archive" })).toContainText("Off");
    await expect(async () => {
      await Promise.all(["a", "b", "c"].map((key) => server.put(key, "")));
      const figures = await page.locator(".legend dd").allTextContents();
      expect(figures.map((it) => parseFloat(it) > 0)).toEqual(Array(9).fill(true));
    }).toPass({ intervals: [100] });

    for (let n = 0; n < 20; n += 1) await server.fetch("PUT", `v1/keys/${n}`, "x".repeat(100_000));
    await expect(page.locator(".banner")).toContainText("restart with a larger budget");
    await expect(
      page.getByRole("region", { name: "Memory" }).locator("progress.warn"),
    ).toBeVisible();
  });

  test("one write that does not fit is not called a full store", async ({ page, server }) => {
    await server.put("half", "x".repeat(512 << 10));
    await page.goto("#/keys?new=");
    const file = { name: "f", mimeType: "text/plain", buffer: Buffer.alloc(600 << 10) };
    await page.locator("input[type=file]").setInputFiles(file);
    await button(page, "Save").click();
    await expect(page.locator(".editor")).toContainText("no room for this value of 600 KiB");
    await expect(page.locator(".banner")).toContainText("smaller ones may still be stored");
    await expect(page.locator("body")).not.toContainText(/full|has reached/);
  });
});

test("the disk's meter warns before the data has filled its third", async ({ page, server }) => {
  const status = await server.ask("GET", "v1/status");
  const json = { ...status, memory_bytes: 200, disk_bytes: 350, disk_capacity_bytes: 900 };
  await page.route("**/v1/status", (route) => route.fulfill({ json }));
  await page.goto("#/overview");
  const bar = page.getByRole("region", { name: "Disk" }).getByRole("progressbar");
  await expect(bar).toHaveAttribute("max", "900");
  await expect(bar).not.toHaveClass("warn");
  json.memory_bytes = 280;
  await expect(bar).toHaveClass("warn");
});
