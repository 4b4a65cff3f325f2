// What fits on a screen or a phone, and what stays in place while a page changes.

import AxeBuilder from "@axe-core/playwright";
import { action, awaitStatus, confirm, expect, onMap, open, region, row, test } from "../support/fixtures";
import { listen } from "../support/servers";

const plugin = { id: "nfs-nodes", plugin: "nfs", role: "node" };

test("the demo's first screen has three problems with their buttons and the map, and every picture has data", async ({
  page,
  lab,
}) => {
  await lab.csiwatch("demo");
  await page.setViewportSize({ width: 1366, height: 768 });
  await open(page, lab.url);
  await expect(page.getByRole("heading", { level: 1 })).toContainText("no working storage");
  for (const card of (await region(page, "Root causes").getByRole("article").all()).slice(0, 3)) {
    await expect(card.locator(".button").last()).toBeInViewport({ ratio: 1 });
  }
  await expect(region(page, "Plugins on nodes")).toBeInViewport({ ratio: 1 });
  await expect(page.getByRole("article", { name: "plugin-never-healthy" })).toContainText("fatal: modprobe rbd failed");
  await expect(region(page, "Fullest volumes").getByRole("img")).toHaveCount(4);

  await region(page, "Fullest volumes").getByRole("link", { name: "prometheus-data" }).click();
  await expect(page.getByRole("list", { name: "Chain" })).toContainText(/Mount\s*ok\s*ext4 on/);
  await expect(page.getByRole("group", { name: "Holder" })).toContainText("prometheus");
  for (const path of ["/", "/volumes/default/prometheus-data", "/plugins/lvm"]) {
    await open(page, lab.url + path);
    expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations, path).toEqual([]);
    expect(await page.evaluate(() => document.documentElement.scrollWidth), path).toBeLessThanOrEqual(1366);
  }
  await page.goto(`${lab.url}/status`);
  await expect(page.getByRole("img", { name: /unknown/ })).toHaveCount(0);
});

test("someone who is paged gets from the alert's link to a finished repair on a phone, and the record stays", async ({
  page,
  lab,
}) => {
  const alerts = [];
  const webhook = await listen(async (request, reply) => {
    alerts.push(JSON.parse(Buffer.concat(await request.toArray()).toString()));
    reply.end();
  });
  await lab.start({ nodes: ["n1"], keepsDeadClaims: true });
  await lab.run(plugin);
  await lab.register({ id: "data", plugin: "nfs" });
  const [holder] = await lab.run({ id: "db", volume: "data" });
  await lab.csiwatch("--grace", "1s", "--webhook", webhook);
  await page.setViewportSize({ width: 360, height: 700 });
  await open(page, `${lab.url}/volumes`);
  await expect(row(page, "Volumes", "data")).toContainText("default/");
  await lab.send("fail", holder);
  await expect.poll(() => alerts.length).toBe(1);

  await open(page, alerts[0].url);
  await page.getByRole("button", { name: "Detach data" }).click();
  await expect(page.getByRole("dialog").getByRole("button", { name: "Detach volume" })).toBeInViewport({ ratio: 1 });
  await page.getByRole("textbox", { name: "Your name" }).fill("Ana");
  const status = await confirm(page, "data");
  // Nomad refuses the new claim until it has freed the old one.
  await awaitStatus(status, /succeeded.*db is running/, () => lab.send("tend", "db").catch(() => {}));
  await expect.poll(() => alerts.map((it) => it.status)).toEqual(["open", "cleared"]);

  await open(page, lab.url);
  await page.getByRole("button", { name: "Menu" }).click();
  await page.getByRole("link", { name: "Incidents", exact: true }).click();
  await page.getByRole("link", { name: "data is held by a dead claim" }).click();
  await expect(page).toHaveURL(alerts[0].url);
  await expect(page.locator("#title")).toContainText("over");
  await expect(row(page, "Who did what", "detach-volume")).toContainText("Ana");
  await page.getByRole("textbox", { name: "Add a note" }).fill("Out of memory again.");
  await page.getByRole("button", { name: "Add", exact: true }).click();
  await expect(region(page, "Notes")).toContainText("Out of memory again.");

  await open(page, `${lab.url}/alerts`);
  await page.getByRole("button", { name: "Send a test message" }).click();
  await expect(region(page, "Webhook")).toContainText("The receiver took it.");
});

test("what is opened, selected or scrolled stays where it is while worse things arrive above it", async ({
  page,
  lab,
}) => {
  await lab.start({ nodes: ["n1"], keepsDeadClaims: true });
  const [instance] = await lab.run(plugin);
  const ids = Array.from({ length: 14 }, (_, number) => `v${number}-${"long".repeat(20)}`);
  for (const id of ids) await lab.register({ id, plugin: "nfs" });
  const [holder] = await lab.run({ id: "db", volume: ids[13] });
  await lab.csiwatch("--grace", "1s");
  await page.setViewportSize({ width: 800, height: 600 });
  await open(page, `${lab.url}/plugins/nfs`);

  const table = page.getByRole("group", { name: "Volumes", exact: true });
  const link = table.getByRole("link", { name: ids[6] });
  await link.scrollIntoViewIfNeeded();
  await link.selectText();
  await table.evaluate((element) => element.scrollBy(30, 0));
  const places = async () => [
    Math.round((await link.boundingBox()).y),
    await table.evaluate((element) => element.scrollLeft),
  ];
  const before = await places();
  expect(before[1]).toBeGreaterThan(0);
  await lab.send("fail", holder);
  await lab.send("fail", instance);
  const card = page.getByRole("article", { name: "node-plugin-down" });
  await expect(card).toBeAttached();
  expect(await places()).toEqual(before.map((it) => expect.closeTo(it, -0.5)));
  expect(await page.evaluate(() => getSelection().toString())).toBe(ids[6]);

  await card.getByText("Evidence and what to do").click();
  await lab.send("addNodes", ["n2"]);
  await expect(row(page, "Node instances", "n2")).toBeAttached();
  await expect(card.getByText("What to do, safest first")).toBeVisible();
});

test("nothing stays green when csiwatch or Nomad is away", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  await lab.run(plugin);
  await lab.csiwatch();
  await open(page, lab.url);
  await page.keyboard.press("/");
  await page.keyboard.type("n1");
  const hits = page.getByRole("dialog", { name: "Jump to" });
  await expect(hits).toContainText("healthy");
  await lab.proxy({ call: ".", effect: "hang" });
  await expect(hits).toContainText("unknown");
  await lab.proxy();
  await expect(page).toHaveTitle(/^Storage is healthy · .* · csiwatch$/, { timeout: 60_000 });
  const node = await page.context().newPage();
  await open(node, `${lab.url}/nodes/n1`);
  await expect(node.getByText("Yes, for now")).toBeVisible();

  await lab.send("killCsiwatch");
  await expect(node.getByText("Yes, for now")).toBeHidden();
  await expect(node.getByText("No volume is claimed here")).toBeHidden();
  await expect(page).toHaveTitle(/unknown/);
});

test("filters are real, and agree with the rows after Back", async ({ page, lab }) => {
  await lab.start({ nodes: ["node-10", "node-2"] });
  await lab.run(plugin, { id: "nfs2-nodes", plugin: "nfs2", role: "node" });
  for (let number = 0; number < 22; number++) await lab.register({ id: `v${number}`, plugin: number ? "nfs" : "nfs2" });
  await lab.csiwatch();
  await open(page, lab.url);
  await expect(onMap(page, "nfs").getByRole("group").getByRole("link")).toHaveText(["node-2", "node-10"]);
  await open(page, `${lab.url}/plugins/nfs`);
  await page.getByRole("link", { name: "Show all" }).click();
  await expect(page.getByRole("navigation", { name: "Pages" })).toContainText("1–21 of 21");

  await page.getByRole("combobox", { name: "Health" }).selectOption("down");
  await page.getByRole("button", { name: "Filter" }).click();
  await expect(page).toHaveURL(/plugin=nfs/);
  await page.goBack();
  await expect(page.getByRole("combobox", { name: "Health" })).toHaveValue("");
  await page.getByRole("link", { name: "Remove the filter plugin nfs" }).click();
  await expect(page.getByRole("navigation", { name: "Pages" })).toContainText("1–22 of 22");
});

test("a healthy volume offers no button, and its menu is worked by keyboard", async ({ page, incidents }) => {
  await open(page, `${incidents.url}/volumes/billing/ledger`);
  await expect(page.getByRole("main").locator("form").getByRole("button")).toHaveCount(0);
  await region(page, "Actions").getByText("More").press("Enter");
  await page.keyboard.press("Tab");
  await expect(await action(page, "Detach")).toBeFocused();
  expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations).toEqual([]);
  await page.keyboard.press("Escape");
  await expect(page.getByRole("button", { name: "Detach", exact: true })).toBeHidden();
});

test("during an upgrade the map has the version on each node", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1", "n2"] });
  await lab.run(plugin);
  await lab.csiwatch();
  await open(page, `${lab.url}/plugins/nfs`);
  await lab.send("submit", {
    ...plugin,
    task: { Env: { NEW: "1" } },
    group: { Update: { MaxParallel: 1, Stagger: 3600e9 } },
  });
  await expect(region(page, "Map")).toContainText(/Versions differ: job v0 on \d and job v1 on 1/);
  await expect(region(page, "Map").getByRole("link", { name: "job v1" })).toHaveCount(1);
});
