// Usage: node client.mjs TOKI, in a checkout with the tests `fails` and, ignored, `hangs`.

import assert from "node:assert/strict";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const client = new Client({ name: "toki-test", version: "1.0.0" });
const errors = [];
client.onerror = (error) => errors.push(error.message);
await client.connect(
  new StdioClientTransport({ command: process.argv[2], args: ["mcp"], env: process.env }),
);

async function call(name, args, options) {
  const result = await client.callTool({ name, arguments: args }, { timeout: 180_000, ...options });
  assert.deepEqual(JSON.parse(result.content[0].text), result.structuredContent);
  return result.structuredContent;
}

try {
  const { tools } = await client.listTools();
  assert.deepEqual(
    tools.map((tool) => tool.name),
    "run wait cancel failures logs apply fetch test_history triage bisect".split(" "),
  );

  const { request, verdict } = await call("run", { command: ["cargo", "test"], waitSeconds: 170 });
  assert.equal(verdict, "failed");
  assert.match((await call("failures", { request })).failures[0].output, /on purpose/);
  assert.match((await call("logs", { request })).text, /test fails \.\.\. FAILED/);
  assert.equal((await call("test_history", { name: "fails" })).results[0].outcome, "failed");
  assert.equal((await call("apply", { request, diff: true })).diff, "");
  assert.equal((await call("fetch", { request, paths: ["absent"] })).error.code, "not_found");
  assert.equal((await call("cancel", { request })).state, "completed");
  assert.equal((await call("triage", { request, waitSeconds: 170 })).tests[0].name, "fails");
  const bisect = { good: "HEAD", command: ["cargo", "test"] };
  assert.equal((await call("bisect", bisect)).error.code, "cannot_bisect");
  assert.deepEqual(errors, []);

  // Progress tells that the tests have started, and giving the call up then cancels them.
  const abort = new AbortController();
  const onprogress = ({ message }) => /running 1 test|hangs/.test(message) && abort.abort();
  const hanging = { command: ["cargo", "test", "--", "--ignored"], waitSeconds: 170 };
  await assert.rejects(call("run", hanging, { signal: abort.signal, onprogress }));
  assert.equal((await call("wait", { request: "last" })).state, "cancelled");
} finally {
  await client.close();
}
