// Pages update by themselves, and leave the reader where they were.

import { act, expect, onMap, open, row, test } from "../support/fixtures";

const plugin = { id: "nfs-nodes", plugin: "nfs", role: "node" };

test("an update comes without a reload, and keeps scroll, focus and typed text", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  const [instance] = await lab.run(plugin);
  for (let n = 10; n < 50; n++) await lab.register({ id: `v${n}`, plugin: "nfs" });
  await lab.csiwatch();
  await open(page, `${lab.url}/volumes`);
  await page.getByRole("searchbox").fill("half typed");
  const link = page.getByRole("link", { name: "v45" });
  await link.focus();
  const scrolled = await page.evaluate(() => scrollY);
  expect(scrolled).toBeGreaterThan(0);

  await lab.send("fail", instance);
  await expect(row(page, "Volumes", "v45")).toContainText("down");
  await expect(link).toBeFocused();
  await expect(page.getByRole("searchbox")).toHaveValue("half typed");
  expect(await page.evaluate(() => scrollY)).toBe(scrolled);
});

test("a long list on a page is paged, and an update keeps its page", async ({ page, lab }) => {
  await lab.start({ nodes: Array.from({ length: 22 }, (_, number) => `n${number + 10}`) });
  await lab.run(plugin);
  await lab.csiwatch();
  await open(page, `${lab.url}/plugins/nfs`);
  const pager = page.getByRole("navigation", { name: "Pages of Node instances" });
  await pager.getByRole("link", { name: "Next" }).click();
  await expect(pager).toContainText("21–22 of 22");

  await lab.send("addNodes", ["n99"]);
  await expect(pager).toContainText("21–23 of 23");
  await expect(row(page, "Node instances", "n31")).toContainText("serving");
});

test("an update keeps an open dialog and what was typed in it", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  const [instance] = await lab.run(plugin);
  await lab.csiwatch();
  await open(page, `${lab.url}/jobs/default/nfs-nodes`);
  await act(page, "Purge");
  const typed = page.getByRole("dialog").getByRole("textbox", { name: "to confirm" });
  await typed.fill("nfs-no");
  await lab.send("fail", instance);
  await expect(page.locator("#title")).toContainText("down");
  await expect(typed).toHaveValue("nfs-no");
  await expect(typed).toBeFocused();

  await page.keyboard.press("Escape");
  await expect(page).toHaveURL(`${lab.url}/jobs/default/nfs-nodes`);
});

test("with its event stream blocked, a page polls", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  const [instance] = await lab.run(plugin);
  await lab.csiwatch();
  await page.route("**/api/v1/events", (route) => route.abort());
  await open(page, `${lab.url}/plugins`);
  await expect(row(page, "Plugins", "nfs")).toContainText("healthy");
  await lab.send("fail", instance);
  await expect(row(page, "Plugins", "nfs")).toContainText("down");
});

test("a page brings its style, and its redraws come without", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  await lab.csiwatch();
  await page.route("**/*.css", (route) => route.abort());
  await open(page, `${lab.url}/plugins`);
  const redrawn = page.waitForResponse(`${lab.url}/plugins`);
  await lab.run(plugin);
  expect(await (await redrawn).text()).not.toContain("<style");
  await expect(row(page, "Plugins", "nfs").locator(".badge")).toHaveCSS("display", "inline-flex");
});

test("a page that loses csiwatch says so, and survives its restart", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  const [instance] = await lab.run(plugin);
  await lab.csiwatch();
  await open(page, lab.url);
  await expect(onMap(page, "nfs")).toContainText("healthy");
  await lab.send("killCsiwatch");
  await expect(page.getByRole("alert")).toContainText("Lost contact with csiwatch");
  await expect(
    page
      .getByRole("main")
      .getByText(/healthy/)
      .filter({ visible: true }),
  ).toHaveCount(0);

  await lab.send("fail", instance);
  await lab.send("restartCsiwatch");
  await expect(onMap(page, "nfs")).toContainText("down");
  await expect(page.getByRole("alert")).toHaveText("");
});

test("a list stays put when an outage pushes the rows on the screen to its next page", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  await lab.run({ id: "nfs-nodes", plugin: "nfs", role: "node" });
  const [instance] = await lab.run({ id: "zfs-nodes", plugin: "zfs", role: "node" });
  for (let number = 0; number < 50; number++) await lab.register({ id: `a${number}`, plugin: "nfs" });
  for (let number = 0; number < 36; number++) await lab.register({ id: `z${number}`, plugin: "zfs" });
  await lab.csiwatch("--grace", "1s");
  await open(page, `${lab.url}/volumes`);
  await expect(page.getByRole("main")).toContainText("1–50 of 86");
  await page.evaluate(() => scrollTo(0, 600));
  const top = async () => (await page.getByRole("table").boundingBox()).y;
  const before = await top();
  await lab.send("fail", instance);
  await expect(page.getByRole("link", { name: "z35", exact: true })).toBeAttached();
  expect(await top()).toBeCloseTo(before, -1);
});
