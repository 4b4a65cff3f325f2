import { defineConfig } from "@playwright/test";

export default defineConfig({
  testDir: "tests",
  // Tests mostly wait for Nomad, and each has a cluster of its own.
  fullyParallel: true,
  workers: 3,
  forbidOnly: true,
  timeout: 300_000,
  expect: { timeout: 30_000 },
  reporter: "list",
  use: {
    actionTimeout: 30_000,
    launchOptions: {
      ...(process.env.CHROMIUM ? { executablePath: process.env.CHROMIUM } : {}),
      args: ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"],
    },
    screenshot: "only-on-failure",
  },
  projects: [
    { name: "newest", metadata: { nomad: "1.11.3" } },
    { name: "older", metadata: { nomad: "1.6.3" }, testMatch: /actions|guards/ },
  ],
});
