import { defineConfig } from "@playwright/test";
import tests from "../playwright.config";

export default defineConfig({ testMatch: "overview.ts", outputDir: "../test-results", use: tests.use ?? {} });
