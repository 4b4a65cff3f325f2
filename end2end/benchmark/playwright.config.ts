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
  // Each entry gets a cluster of its own. The last two time nothing, so other work can go on beside them.
  projects: [
    { name: "broken", metadata: { nodes: 500 }, testMatch: "bad-day.ts", grepInvert: /tokens/ },
    { name: "broken", metadata: { nodes: 500, acl: true }, testMatch: "bad-day.ts", grep: /tokens/ },
    // The small cluster is there to show how costs grow.
    { name: "small", metadata: { nodes: 50 }, grep: /lists|start|derive|a broken mount/ },
    // `latency` leaves plugins and holders failed.
    { name: "large", metadata: { nodes: 500 }, grepInvert: /memory|calls|bystanders/ },
    { name: "large", metadata: { nodes: 500 }, testMatch: "host-volumes.ts" },
    { name: "large", metadata: { nodes: 500 }, grep: /memory/ },
    { name: "large", metadata: { nodes: 500 }, grep: /calls|bystanders/ },
  ],
});
