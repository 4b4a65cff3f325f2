// The status page and the badges, in the frames of other sites.

import { expect, open, region, test } from "../support/fixtures";
import { listen } from "../support/servers";

const plugin = { id: "nfs-nodes", plugin: "nfs", role: "node" };

/** Another origin, whose page has a frame for each of those URLs. */
function pageWithFrames(frames) {
  return listen((_, reply) => {
    const html = Object.entries(frames()).map(([title, url]) => `<iframe title="${title}" src="${url}"></iframe>`);
    reply.writeHead(200, { "content-type": "text/html" }).end(html.join(""));
  });
}

test.describe("without JavaScript", () => {
  test.use({ javaScriptEnabled: false });

  test("a framed status page turns as a real plugin is killed", { tag: "@root" }, async ({ page, lab }) => {
    await lab.start({ clients: ["n1"] });
    await lab.run(plugin);
    const frames = () => ({ status: `${lab.url}/status`, overview: `${lab.url}/`, embed: `${lab.url}/embed` });
    const [allowed, stranger] = [await pageWithFrames(frames), await pageWithFrames(frames)];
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

test("the status page fits 280 px, and covers itself when a refresh hangs", async ({ page, incidents }) => {
  await page.setViewportSize({ width: 280, height: 700 });
  await page.route("**/status", () => {});
  await page.route("**/status", (route) => route.continue(), { times: 1 });
  await page.goto(`${incidents.url}/status`);
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(280);
  await expect(page.getByText("Storage health is unknown").filter({ visible: true })).toBeVisible();
});

test("in a sandbox the status page says that it is old, and is current again when its frame is reloaded", async ({
  page,
  incidents,
}) => {
  const frame = (at) => `<iframe title="status" sandbox src="${incidents.url}/status?at=${at}"></iframe>`;
  await page.goto(await listen((_, reply) => reply.writeHead(200, { "content-type": "text/html" }).end(frame(1))));
  const cover = page.getByTitle("status").contentFrame().getByRole("complementary");
  await expect(cover).toHaveText(/over 15 seconds old/, { useInnerText: true });
  await expect(cover).not.toHaveText(/does not answer/, { useInnerText: true });
  await page.locator("body").evaluate((body, html) => body.setHTMLUnsafe(html), frame(2));
  await expect(page.getByTitle("status").contentFrame().getByRole("heading")).toHaveText("Some storage is down");
  await expect(cover).toBeHidden();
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

test("a framed status page reads unknown while csiwatch is down, returns by itself, and shows its errors", async ({
  page,
  lab,
}) => {
  await lab.start({ nodes: ["n1"] });
  await lab.run(plugin);
  await lab.csiwatch();
  await page.goto(
    await pageWithFrames(() => ({ status: `${lab.url}/status?theme=Dark`, wrong: `${lab.url}/status?theme=pink` })),
  );
  const status = page.getByTitle("status").contentFrame();
  await expect(status.getByRole("heading")).toHaveText("Storage is healthy");
  await expect(page.getByTitle("wrong").contentFrame().getByRole("alert")).toContainText(
    "It takes light, dark or system",
  );

  await lab.send("killCsiwatch");
  await expect(status.getByText("csiwatch does not answer")).toBeVisible();
  await expect(status.getByText("Storage is healthy")).toBeHidden();
  // The frame must keep trying after its refreshes have failed.
  for (let failures = 0; failures < 2; failures++) {
    await page.waitForEvent("requestfailed", (request) => request.url().endsWith("/status?theme=Dark"));
  }
  await lab.send("restartCsiwatch");
  await expect(status.getByRole("heading")).toHaveText("Storage is healthy");
});
