// `csiwatch demo`, and pages that need only a recording.

import { expect, open, region, row, test } from "../support/fixtures";

test("every link of the demo leads to a page that shows something", async ({ page, lab }) => {
  await lab.csiwatch("demo");
  const queue = ["/"];
  const seen = new Set(queue);
  for (const route of queue) {
    if (route.startsWith("/api/")) {
      expect((await page.request.get(lab.url + route)).status(), route).toBe(200);
      continue;
    }
    expect((await page.goto(lab.url + route)).status(), route).toBe(200);
    const { hidden, links } = await page.evaluate(() => ({
      hidden: [...document.querySelectorAll("main > *")]
        .filter((it) => it.textContent.trim() && !it.checkVisibility())
        .map((it) => it.textContent),
      links: [...document.querySelectorAll('a[href^="/"]')].map((it) => it.getAttribute("href").split("#")[0]),
    }));
    expect(hidden, route).toEqual([]);
    await expect(page.getByRole("heading", { level: 1 }).first(), route).toBeVisible();
    // A list can be sorted and filtered in endless ways, so each parameter is followed once on each page.
    for (const link of links) {
      const kind = link.replace(/=[^&]*/g, "").replace(/\?.*&/, "?");
      if (!seen.has(kind)) queue.push(link);
      seen.add(kind);
    }
  }
  expect(queue.length).toBeGreaterThan(100);
});

test("the demo has a broken mount, a forecast and I/O, and each card says what comes next", async ({ page, lab }) => {
  await lab.csiwatch("demo");
  await open(page, lab.url);
  await expect(page.getByRole("article", { name: "mount-broken on grafana" })).toBeVisible();
  await expect(region(page, "Fullest volumes")).toContainText(/prometheus-data.*It will be full in about/);
  await expect(region(page, "Busiest volumes")).toContainText("loki");
  for (const card of await region(page, "Root causes").getByRole("article").all()) {
    await expect(card.locator('button.opens, [data-key="step"]')).toBeVisible();
  }
});

test("the demo has host volumes of both kinds, a sticky claim, and a job that left its data", async ({ page, lab }) => {
  await lab.csiwatch("demo");
  await open(page, lab.url);
  await expect(page.getByRole("article", { name: "data-left-behind on orders-db" })).toContainText(
    "its data is still in orders on edge-1",
  );
  await open(page, `${lab.url}/host-volumes`);
  await expect(row(page, "Host volumes", "build-cache")).toContainText(/healthy.*dynamic.*\d+%/);
  await row(page, "Host volumes", "redis").getByRole("link", { name: "redis" }).first().click();
  await expect(region(page, "Sticky claims")).toContainText("in use");
});

test("the demo has volume snapshots, and each team's figures", async ({ page, lab }) => {
  await lab.csiwatch("demo");
  await open(page, `${lab.url}/volumes/default/grafana`);
  await expect(page.getByRole("table", { name: "Volume snapshots" }).getByRole("row")).toHaveCount(4);
  await open(page, `${lab.url}/namespaces`);
  await expect(row(page, "Namespaces", "default")).toContainText("MiB");
});

test("a log that cannot be read says so", async ({ page, incidents }) => {
  const [instance] = await incidents.allocations("efs-amd64");
  await page.goto(`${incidents.url}/logs/allocations/${instance.ID}`);
  await expect(page.getByText("The log cannot be read")).toBeVisible();
});

test("a phone shows whole counts, and the column that a list is sorted by", async ({ page, lab }) => {
  await lab.csiwatch("demo");
  await page.setViewportSize({ width: 360, height: 640 });
  await open(page, `${lab.url}/plugins`);
  const table = page.getByRole("group", { name: "Plugins" });
  expect(await table.evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);
  await open(page, `${lab.url}/volumes?sort=-use`);
  await expect(row(page, "Volumes", "registry").getByText("%")).toBeInViewport({ ratio: 1 });
});
