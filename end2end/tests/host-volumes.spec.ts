// Host volumes, in a cluster with no CSI at all.

import AxeBuilder from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import { act, awaitStatus, confirm, expect, open, region, row, test } from "../support/fixtures";

async function expectAccessible(page: Page): Promise<void> {
  expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations).toEqual([]);
}

test("host volumes appear, and a job that left its data is accepted from its page", async ({ page, lab }) => {
  await lab.start({});
  await lab.csiwatch("--grace", "1s");
  await open(page, `${lab.url}/volumes`);
  await expect(page.getByText("No CSI volumes")).toBeVisible();
  await expect(page.getByRole("link", { name: /^Host volumes/ })).toHaveCount(0);

  await lab.send("hostStorage");
  await page.getByRole("link", { name: /^Host volumes/ }).click();
  await expect(row(page, "Host volumes", "orders-db")).toContainText(/healthy.*pgdata.*db-1.*static.*\/srv\/pgdata/);
  await expectAccessible(page);
  await page.getByRole("combobox", { name: "Kind" }).selectOption("dynamic");
  await page.getByRole("button", { name: "Filter" }).click();
  await expect(row(page, "Host volumes", "redis-data")).toContainText("db-3");
  await expect(row(page, "Host volumes", "pgdata")).toHaveCount(0);

  await open(page, lab.url);
  await expect(region(page, "Host volumes")).toContainText("pgdata on db-1, for orders-db");
  await expect(region(page, "Plugins on nodes")).toHaveCount(0);
  await region(page, "Host volumes").getByRole("link", { name: "pgdata" }).click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("pgdata on db-1");
  await expect(row(page, "Tasks", "orders-db")).toContainText(/running.*writes/);

  await lab.send("leaveDataBehind");
  const problem = page.getByRole("article", { name: "data-left-behind on orders-db" });
  await expect(problem).toContainText("db-1");
  await expect(region(page, "Timeline")).toContainText("no longer used by");
  await expectAccessible(page);

  await open(page, `${lab.url}/jobs/default/orders-db`);
  await act(page, "Accept the new copy");
  await expect(await confirm(page, "orders-db")).toContainText("succeeded");
  await open(page, `${lab.url}/jobs/default/orders-db`);
  await expect(row(page, "Host volumes", "pgdata")).toContainText("db-2");
  await expect(problem).toHaveCount(0);
});

test("a sticky claim that keeps a job down is released from its volume's page", async ({ page, lab }) => {
  await lab.start({});
  await lab.send("hostStorage");
  await lab.csiwatch("--grace", "1s");
  await open(page, `${lab.url}/search?q=redis-data`);
  await page.getByRole("link", { name: /redis-data host volume on db-3/ }).click();
  await expect(row(page, "Sticky claims", "redis")).toContainText("in use");

  await lab.send("strandStickyJob");
  await expect(page.getByRole("article", { name: "host-volume-unavailable on redis" })).toBeVisible();
  await expect(row(page, "Sticky claims", "redis")).toContainText("waiting");
  await row(page, "Sticky claims", "redis").getByRole("button", { name: "Release" }).click();
  await expect(page.getByRole("dialog").getByRole("checkbox")).toHaveCount(1);
  await awaitStatus(await confirm(page, "redis"), "succeeded", () => lab.send("tend", "redis"));
  await open(page, `${lab.url}/jobs/default/redis`);
  await expect(row(page, "Sticky claims", "redis")).toContainText(/in use.*redis-data on db-1/);
});
