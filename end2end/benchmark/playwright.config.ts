import { defineConfig } from "@playwright/test";
import tests from "../playwright.config";

export default defineConfig({
  testMatch: "measures.ts",
  outputDir: "../test-results",
  workers: 1,
  timeout: 3_600_000,
  expect: { timeout: 120_000 },
  reporter: "list",
  use: tests.use ?? {},
  // Each entry gets a cluster of its own. Only the first can bear other work on the machine, because it
  // counts calls and times nothing.
  projects: [
    { name: "large", metadata: { nodes: 500 }, grep: /calls|bystanders/ },
    { name: "broken", metadata: { nodes: 500 }, testMatch: "bad-day.ts", grepInvert: /tokens/ },
    { name: "broken", metadata: { nodes: 500, acl: true }, testMatch: "bad-day.ts", grep: /tokens/ },
    // The small cluster is there to show how costs grow.
    { name: "small", metadata: { nodes: 50 }, grep: /lists|start|derive|a broken mount/ },
    // `latency` leaves plugins and holders failed.
    { name: "large", metadata: { nodes: 500 }, grepInvert: /memory|calls|bystanders/ },
    { name: "large", metadata: { nodes: 500 }, testMatch: "host-volumes.ts" },
    { name: "large", metadata: { nodes: 500 }, grep: /memory/ },
  ],
});
