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
  projects: [
    { name: "small", metadata: { nodes: 50 } },
    { name: "large", metadata: { nodes: 500 } },
  ],
});
