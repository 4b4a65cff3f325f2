import { createServer } from "node:http";
import { expect, open, region, test } from "../support/fixtures";

const plugin = { id: "nfs-nodes", plugin: "nfs", role: "node" };

/** Another origin, whose page has a frame for each of those URLs. */
async function wiki(frames) {
  const server = createServer((_, reply) => {
    const html = Object.entries(frames()).map(([title, url]) => `<iframe title="${title}" src="${url}"></iframe>`);
    reply.writeHead(200, { "content-type": "text/html" }).end(html.join(""));
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  server.unref();
  return `http://127.0.0.1:${server.address().port}`;
}

test.describe("without JavaScript", () => {
  test.use({ javaScriptEnabled: false });

  test("a framed status page turns as a real plugin is killed", { tag: "@root" }, async ({ page, lab }) => {
    await lab.start({ clients: ["n1"] });
    await lab.run(plugin);
    const frames = () => ({ status: `${lab.url}/status`, overview: `${lab.url}/`, embed: `${lab.url}/embed` });
    const [allowed, stranger] = [await wiki(frames), await wiki(frames)];
    await lab.csiwatch("--frame-ancestors", allowed);
    await page.goto(allowed);
    const status = page.getByTitle("status").contentFrame();
    await expect(status.getByRole("row", { name: /nfs/ })).toContainText(/healthy.*not required.*1\/1/);
    for (const other of ["overview", "embed"]) {
      await expect(page.getByTitle(other).contentFrame().getByRole("link", { name: "Volumes" })).toHaveCount(0);
    }

    await lab.makeIneligible("n1");
    await lab.send("killTask", ["nfs-nodes", "n1"]);
    await expect(status.getByRole("heading")).toHaveText("Some storage is down");
    await expect(status.getByRole("row", { name: /nfs/ })).toContainText(/down.*0\/1/);
    await expect(status.getByRole("img", { name: /Last 24 hours: down/ })).toBeVisible();
    expect(await page.context().cookies()).toEqual([]);

    await page.goto(stranger);
    await expect(status.getByText("nfs")).toHaveCount(0);
  });
});

test("the status page fits 280 px, and covers itself when it stops refreshing", async ({ page, incidents }) => {
  await page.setViewportSize({ width: 280, height: 700 });
  // No content keeps the page as it is, like a refresh that hangs.
  await page.route("**/status", (route) => route.fulfill({ status: 204 }));
  await page.route("**/status", (route) => route.continue(), { times: 1 });
  await page.goto(`${incidents.url}/status`);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(280);
  await expect(page.getByText("stopped refreshing")).toBeVisible();
});

test("the embed page previews the status page and each badge, and gives snippets", async ({ page, incidents }) => {
  await open(page, incidents.url);
  await page.getByRole("link", { name: "Status page" }).click();
  await expect(page.getByTitle("Preview").contentFrame().getByRole("heading")).toHaveText("Some storage is down");
  await expect(region(page, "Status page")).toContainText(`<iframe src="${incidents.url}/status"`);
  await expect(region(page, "Badges")).toContainText(`(${incidents.url}/badge/aws-efs.svg)`);
  const badge = page.getByRole("img", { name: "Badge of aws-efs" });
  await expect.poll(() => badge.evaluate((image) => image.naturalWidth)).toBeGreaterThan(100);
});
