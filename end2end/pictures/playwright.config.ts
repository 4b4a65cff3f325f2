import { defineConfig } from "@playwright/test";
import tests from "../playwright.config";

export default defineConfig({
  testMatch: ["overview.ts", "walkthrough.ts"],
  outputDir: "../test-results",
  timeout: 300_000,
  expect: tests.expect ?? {},
  use: tests.use ?? {},
  metadata: { nomad: "1.11.3" },
});
