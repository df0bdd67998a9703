// A real server for each test, and a page that fails its test if it throws, breaks its
// Content-Security-Policy, opens a dialog of the browser's, or asks another origin.

import { test as base, expect, request } from "@playwright/test";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { createInterface } from "node:readline";

const DISK_FAULTS = resolve(import.meta.dirname, "../../tests/harness/disk.c");
const TARGET = resolve(import.meta.dirname, "../../..", process.env.CARGO_TARGET_DIR ?? "target");

class Server {
  address = "127.0.0.1:0";
  env = {};
  hasTls = false;
  log = "";

  constructor(directory, flags) {
    Object.assign(this, { directory, flags });
  }

  get url() {
    return `${this.hasTls ? "https" : "http"}://${this.address}/`;
  }

  /** Makes a key, and a certificate for it that `ca` has signed. */
  certify(name) {
    const [certPath, keyPath] = ["pem", "key"].map((it) => join(this.directory, `${name}.${it}`));
    const key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
    const leaf =
      "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1";
    const words = `req -x509 ${key} -subj /CN=${name} -out ${name}.pem -keyout ${name}.key`;
    const all = (name === "ca" ? words : `${words} ${leaf}`).split(" ");
    execFileSync("openssl", all, { cwd: this.directory, stdio: "pipe" });
    return { certPath, keyPath };
  }

  useTls() {
    for (const name of ["ca", "server"]) this.certify(name);
    this.flags.push(
      ..."--tls-cert server.pem --tls-key server.key --tls-client-ca ca.pem".split(" "),
    );
    this.hasTls = true;
  }

  async start() {
    const flags = ["--listen", this.address, ...this.flags];
    const options = { cwd: this.directory, env: this.env, stdio: ["ignore", "pipe", "pipe"] };
    this.process = spawn(join(TARGET, "debug/kvgroup"), flags, options);
    this.process.stderr.on("data", (text) => (this.log += text));
    this.exited = once(this.process, "exit");
    for await (const line of createInterface(this.process.stdout)) {
      if (line.startsWith("listening on ")) return (this.address = line.split(" ").at(-1));
    }
    throw new Error("the server did not start");
  }

  /** A second server with the same flags, which lasts until the test ends. */
  startStandby() {
    const flags = ["--listen", "127.0.0.1:0", "--data", "standby", ...this.flags];
    const options = { cwd: this.directory, env: {}, stdio: "ignore" };
    const process = spawn(join(TARGET, "debug/kvgroup"), flags, options);
    this.standby = Object.assign(new Server(), { process, exited: once(process, "exit") });
  }

  async kill() {
    this.process.kill("SIGKILL");
    await this.exited;
  }

  /** Runs `steps` while the process is stopped, so that requests wait. */
  async whilePaused(steps) {
    this.process.kill("SIGSTOP");
    await steps();
    this.process.kill("SIGCONT");
  }

  /** Restarts it on a disk that takes no new file. Gives the function that makes room again. */
  async fillDisk() {
    const [library, cue] = ["disk.so", "full"].map((it) => join(this.directory, it));
    execFileSync("cc", ["-shared", "-fPIC", "-o", library, DISK_FAULTS, "-ldl"]);
    this.env = { LD_PRELOAD: library, DISK_CUES: this.directory };
    await this.kill();
    await this.start();
    await writeFile(cue, "");
    for (let n = 0; n < 1000; n += 1) {
      const { status } = await this.fetch("PUT", `v1/keys/ballast/${n}`, "x".repeat(20_000));
      if (status === 507) return () => rm(cue);
    }
    throw new Error("the disk did not fill");
  }

  setTokens(text) {
    return writeFile(join(this.directory, "tokens"), text);
  }

  async fetch(method, path, body, token = "admin-token") {
    const headers = { Authorization: `Bearer ${token}` };
    if (!this.hasTls) return fetch(this.url + path, { method, body, headers });
    // Node's own fetch cannot be told to take our certificate.
    const client = await request.newContext({ ignoreHTTPSErrors: true, clientCertificates: [] });
    const answer = await client.fetch(this.url + path, { method, data: body, headers });
    const text = await answer.text();
    await client.dispose();
    return new Response(text || null, { status: answer.status() });
  }

  /** A request that must succeed, and the JSON of its answer if it has one. */
  async ask(...request) {
    const response = await this.fetch(...request);
    const text = await response.text();
    expect(response.ok, text).toBe(true);
    return text && JSON.parse(text);
  }

  put(key, value, query = "", token) {
    return this.ask("PUT", `v1/keys/${encodeURIComponent(key)}?${query}`, value, token);
  }

  putAll(keys) {
    const ops = keys.map((key) => ({ op: "put", key, value: "v" }));
    return this.ask("POST", "v1/txn", JSON.stringify({ ops }));
  }

  async entry(key) {
    return (await this.ask("POST", "v1/txn", JSON.stringify({ ops: [{ op: "get", key }] })))
      .results[0];
  }

  async value(key) {
    return (await this.entry(key))?.value;
  }
}

function fromDisk(route) {
  const path = resolve(import.meta.dirname, "../page", basename(route.request().url()));
  return route.fulfill({ path });
}

export const test = base.extend({
  flags: ["", { option: true }],
  tokens: ["", { option: true }],

  hasTls: [false, { option: true }],

  server: async ({ flags, tokens, hasTls }, use) => {
    const directory = await mkdtemp(join(tmpdir(), "kvgroup-console-"));
    const all = `${flags} ${tokens && "--tokens tokens"}`;
    const server = new Server(directory, all.split(" ").filter(Boolean));
    if (flags.includes("--standby"))
      execFileSync(join(TARGET, "debug/kvctl"), ["archive", "init", "archive"], {
        cwd: directory,
        env: {},
      });
    if (hasTls) server.useTls();
    await server.setTokens(tokens);
    await server.start();
    await use(server);
    await server.standby?.kill();
    await server.kill();
    await rm(directory, { recursive: true });
  },

  baseURL: ({ server }, use) => use(server.url),

  page: async ({ page }, use) => {
    const faults = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => {
      if (/Content Security Policy|Trusted/.test(message.text())) faults.push(message.text());
    });
    page.on("dialog", (dialog) => {
      faults.push(`a dialog: ${dialog.type()}`);
      return dialog.accept();
    });
    page.on("request", (request) => {
      const url = request.url();
      if (!/^(blob:)?https?:\/\/127\.0\.0\.1:/.test(url) || url.includes("-token"))
        faults.push(url);
    });
    // With CONSOLE_FROM_DISK=1, a change to the page needs no new build of the server.
    if (process.env.CONSOLE_FROM_DISK) await page.context().route("**/console/*", fromDisk);
    await use(page);
    expect(faults).toEqual([]);
  },
});

export function button(scope, name) {
  return scope.getByRole("button", { name, exact: true });
}

export function link(scope, name) {
  return scope.getByRole("link", { name, exact: true });
}

/** The row of the tree for a key or a folder. */
export function row(page, path) {
  return page.getByRole("tree").getByTitle(path, { exact: true });
}

export function valueBox(page) {
  return page.getByRole("textbox", { name: "Value" });
}

/** Presses a button, and then the one that confirms it. */
export async function confirm(page, name, verb = name) {
  await button(page, name).click();
  await button(page.getByRole("dialog"), verb).click();
}

export async function edit(page, key, text) {
  await page.goto(`#/keys?key=${key}`);
  await expect(page.getByRole("heading", { level: 2 })).toHaveText(key);
  await button(page, "Edit").click();
  await valueBox(page).fill(text);
}

export async function save(page, verb = "Save") {
  await button(page, verb).click();
  await expect(valueBox(page)).toBeHidden();
}

export async function signIn(page, token) {
  await page.getByLabel("Token").fill(token);
  await button(page, "Continue").click();
}

export { expect };
