// Drives the server at KV_SERVER with the types that openapi-typescript generated.

import assert from "node:assert/strict";

import createClient from "openapi-fetch";

import type { components, paths } from "./kvgroup.js";

const { KV_SERVER = "", KV_TOKEN = "" } = process.env;
const client = createClient<paths>({
  baseUrl: KV_SERVER,
  headers: { Authorization: `Bearer ${KV_TOKEN}` },
});

const key = "ts/a b?";
const put = await client.PUT("/v1/keys/{key}", {
  params: { path: { key } },
  body: "héllo",
  bodySerializer: (value) => value,
});
assert.equal(put.response.status, 201);

const page = await client.GET("/v1/keys", { params: { query: { prefix: "ts/", values: true } } });
const listed = page.data?.keys[0];
assert(listed);
assert.deepEqual([listed.key, listed.value], [key, "héllo"]);

const body: components["schemas"]["Txn"] = {
  checks: [{ key, version: listed.version }],
  ops: [
    { op: "put", key, value: "new", ttl: "1h" },
    { op: "add", key: "ts/count", by: 2 },
    { op: "get", key },
    { op: "get", key: "ts/absent" },
  ],
};
const answer = await client.POST("/v1/txn", { body });
assert(answer.data);
const [replaced, added, got, absent] = answer.data.results;
assert.deepEqual([replaced?.created, added?.value, got?.value, absent], [false, "2", "new", null]);

const stale = await client.POST("/v1/txn", { body });
assert.deepEqual([stale.error?.check, stale.error?.current_version], [0, answer.data.version]);

const missing = await client.GET("/v1/keys/{key}", { params: { path: { key: "ts/absent" } } });
assert.deepEqual([missing.error?.status, missing.error?.type], [404, "/problems/key-not-found"]);

// @ts-expect-error The types know which ops there are.
const unknown = await client.POST("/v1/txn", { body: { ops: [{ op: "swap" }] } });
assert.equal(unknown.error?.status, 400);
