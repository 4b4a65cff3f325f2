// Everyday tools: search, Markdown, snapshots, mutes and the OpenAPI document.

import Ajv from "ajv/dist/2020.js";
import { expect, onMap, open, region, test } from "../support/fixtures";

test("/ and Ctrl-K jump to anything, by name or by the ID prefix that Nomad prints", async ({ page, incidents }) => {
  const [holder] = await incidents.allocations("search");
  const [orphan] = await incidents.claims("pg-data");
  const node = await incidents.send("nodeId", "store-1");
  for (const [key, typed, path] of [
    ["/", holder.ID.slice(0, 8), `/allocations/${holder.ID}`],
    ["Control+k", node.slice(0, 8), `/nodes/${node}`],
    ["/", orphan.slice(0, 8), "/volumes/default/pg-data"],
    ["/", " AWS-efs", "/plugins/aws-efs"],
    ["/", "billing/ledger", "/volumes/billing/ledger"],
    ["/", holder.ID.toUpperCase(), `/allocations/${holder.ID}`],
    ["/", `/allocations/${holder.ID.slice(0, 8)}`, `/allocations/${holder.ID}`],
  ]) {
    await open(page, incidents.url);
    await page.keyboard.press(key);
    await page.keyboard.type(typed);
    await page.keyboard.press("Enter");
    await expect(page).toHaveURL(incidents.url + path);
  }

  await page.goto(`${incidents.url}/allocations/${holder.ID.slice(0, 8)}`);
  await expect(page).toHaveURL(`${incidents.url}/allocations/${holder.ID}`);

  await open(page, `${incidents.url}/volumes`);
  await page.getByRole("searchbox").press("/");
  await expect(page.getByRole("searchbox")).toHaveValue("/");
  await page.getByRole("link", { name: "Search", exact: true }).click();
  await page.keyboard.type("kafka");
  const hits = page.getByRole("dialog", { name: "Jump to" }).getByRole("link");
  await expect(hits).toContainText(["kafka job", "kafka[0] volume", "kafka[1]", "kafka[2]"]);
  await page.keyboard.press("ArrowDown");
  await page.keyboard.press("ArrowDown");
  await expect(hits.nth(1)).toBeFocused();
  await page.keyboard.press("Escape");
  await expect(hits).toHaveCount(0);
});

test("a finding copies as Markdown, and a snapshot downloads and opens", async ({ page, incidents, lab }) => {
  await page.context().grantPermissions(["clipboard-read", "clipboard-write"]);
  await open(page, `${incidents.url}/findings/claim-orphaned%3Adefault%3Apg-data`);
  await page.getByRole("button", { name: "Copy as Markdown" }).click();
  expect(await page.evaluate(() => navigator.clipboard.readText())).toMatch(
    /^### claim-orphaned on volume pg-data\n.*Nomad 1\.11\.3\n- csiwatch \d.*aws-ebs\.csi\.example 1\.0\.0.*#### Evidence.*#### Timeline of volume pg-data.*write claim was taken by/s,
  );

  const download = page.waitForEvent("download");
  await page.getByRole("link", { name: "Download a snapshot" }).click();
  await lab.csiwatch("--grace", "1s", "--from", await (await download).path());
  await open(page, `${lab.url}/volumes/default/pg-data`);
  await expect(page.getByRole("main")).toContainText("This is a recording.");
  await expect(region(page, "Timeline")).toContainText("write claim was taken by");
});

test("a finding is muted and unmuted on its page, and the timeline follows", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  const [instance] = await lab.run({ id: "nfs-nodes", plugin: "nfs", role: "node" });
  await lab.csiwatch("--grace", "1s");
  await open(page, `${lab.url}/plugins/nfs`);
  await expect(region(page, "Timeline")).toContainText("First seen as healthy.");
  await lab.send("fail", instance);
  await expect(region(page, "Timeline")).toContainText(
    /node-plugin-down.*Changed to down\. Because the node instance on n1 is failed.*First seen as healthy\./,
  );

  await page.getByRole("link", { name: "Details of node-plugin-down" }).click();
  await page.getByLabel("Reason").fill("<b>new kernel</b> on its way");
  await page.getByRole("button", { name: "Mute", exact: true }).click();
  await page.getByRole("link", { name: "Overview" }).click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Storage is healthy, but for what is muted");
  await expect(region(page, "Muted")).toContainText("<b>new kernel</b> on its way");
  await expect(onMap(page, "nfs")).toContainText("down");

  await page.getByRole("link", { name: "Alerts" }).click();
  await page.getByRole("button", { name: "Unmute node-plugin-down on nfs" }).click();
  await expect(region(page, "Mutes")).toContainText("Nothing is muted");
  await page.getByRole("link", { name: "Audit" }).click();
  await expect(page.getByRole("table")).toContainText(/unmute-finding.*mute-finding.*is muted until/);
  await page.getByRole("link", { name: "mute-finding", exact: true }).click();
  await expect(page.getByRole("dialog")).toContainText("new kernel");
  await open(page, lab.url);
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Some storage is down");
});

test("every JSON answer fits its schema in openapi.json", async ({ request, incidents }) => {
  const get = async (path) => (await request.get(incidents.url + path)).json();
  const document = await get("/api/v1/openapi.json");
  const ajv = new Ajv({ strict: false, validateFormats: false });
  const plan = await request.post(`${incidents.url}/api/v1/plans`, {
    data: { action: "detach-volume", id: "pg-data" },
  });
  const checked = [];
  for (const [route, { get: operation }] of Object.entries(document.paths)) {
    const schema = operation?.responses[200]?.content["application/json"]?.schema;
    // Synthetic nodes have no logs.
    if (!schema || route.includes("/logs/")) continue;
    const named = route.match(/([\w-]+)(\/\{namespace})?\/\{id}/)?.[1];
    const list = named === "volume-snapshots" ? "volumes" : named;
    const isPlan = ["plans", "audit"].includes(list);
    const objects = isPlan ? [await plan.json()] : list ? (await get(`/api/v1/${list}`)).items : [{}];
    const fits = ajv.compile({ ...schema, components: document.components });
    for (const object of objects) {
      const path = route.replace(/\{(\w+)}/g, (_, name) => encodeURIComponent(object[name]));
      expect(fits(await get(route.endsWith("search") ? `${path}?q=a` : path)) || fits.errors, path).toBe(true);
    }
    checked.push(route);
  }
  expect(checked.length).toBeGreaterThan(18);
});
