// The health and the counts that pages show, where Nomad's own figures mislead.

import { expect, onMap, open, region, row, test } from "../support/fixtures";

const nodes = (plugin, more = {}) => ({ id: `${plugin}-nodes`, plugin, role: "node", ...more });

test("a node-only plugin is healthy, and a split one without its controller is down", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1", "n2"] });
  await lab.run(nodes("efs"), nodes("ebs"), { id: "ebs-controller", plugin: "ebs", role: "controller" });
  await lab.csiwatch();
  await open(page, `${lab.url}/plugins`);
  await expect(row(page, "Plugins", "efs")).toContainText(/healthy.*node-only.*not required.*2\/2/);
  await expect(row(page, "Plugins", "ebs")).toContainText(/healthy.*split.*1\/1.*2\/2/);

  await lab.nomad("DELETE", "/v1/job/ebs-controller?purge=true");
  await expect(row(page, "Plugins", "ebs")).toContainText(/down.*split.*0\/0.*2\/2/);
});

test("two system jobs count as one set of nodes, with Nomad's figure beside it", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1", "n2", "n3", "n4"] });
  await lab.run(nodes("nfs", { id: "amd64", on: "n[12]" }), nodes("nfs", { id: "arm64", on: "n[34]" }));
  await lab.run(nodes("efs", { id: "all" }), nodes("efs", { id: "most", on: "n[123]" }));
  await lab.csiwatch();
  await open(page, `${lab.url}/plugins`);
  await expect(row(page, "Plugins", "nfs")).toContainText("healthy");
  await expect(row(page, "Plugins", "nfs").getByRole("cell", { name: "4/4", exact: true })).toBeVisible();
  await expect(row(page, "Plugins", "efs")).toContainText(/healthy.*4\/4 Nomad says 4\/7/);
});

test("a plugin that crashes before it registers is listed as down", { tag: "@root" }, async ({ page, lab }) => {
  await lab.start({ clients: ["n1"] });
  await lab.csiwatch();
  await open(page, `${lab.url}/plugins`);
  await lab.send("submit", nodes("ceph", { crash: true }));
  await expect.poll(async () => (await lab.nomad("GET", "/v1/plugin/csi/ceph")).status).toBe(404);
  await expect(row(page, "Plugins", "ceph")).toContainText(/down.*0\/1/);
});

test("a failed instance stays in Expected after Nomad collects it", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1", "n2", "n3"] });
  const [failing] = await lab.run(nodes("nfs"));
  await lab.csiwatch();
  await open(page, `${lab.url}/plugins/nfs`);
  await lab.makeIneligible("n1");
  await lab.send("fail", failing);
  await expect(row(page, "Node instances", "n1")).toContainText(/down.*failed/);
  await expect(page.getByRole("main")).toContainText("2/3 Nomad says 2/2");

  await lab.send("collect", [failing]);
  await expect(row(page, "Node instances", "n1")).toContainText(/down.*missing/);
  await expect(page.getByRole("main")).toContainText("2/3 Nomad says 2/2");

  // A node that is down leaves the count and keeps its row.
  await lab.send("setNodeStatus", ["n2", "down"]);
  await expect(row(page, "Node instances", "n2")).toContainText("on a node that is down (not counted)");
});

test("an allocation that is told to stop no longer serves", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  await lab.run(nodes("nfs"));
  await lab.register({ id: "data", plugin: "nfs" });
  await lab.csiwatch("--grace", "1s");
  await lab.nomad("DELETE", "/v1/job/nfs-nodes");
  await open(page, `${lab.url}/plugins/nfs`);
  await expect(row(page, "Node instances", "n1")).toContainText(/down.*stuck stopping/);
  await expect(page.getByRole("main")).toContainText("Nodes 0/0");
  await expect(row(page, "Volumes", "data")).toContainText("down");
});

test("a collected holder's claim is shown, with its node only if csiwatch saw it", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  await lab.run(nodes("nfs"));
  await lab.register({ id: "data", plugin: "nfs" });
  const [holder] = await lab.run({ id: "db", volume: "data" });
  await lab.csiwatch("--grace", "1s");
  await open(page, `${lab.url}/volumes/default/data`);
  const chain = page.getByRole("list", { name: "Chain" }).getByRole("listitem");
  await expect(chain).toContainText(["nfs", "n1", "unchecked", "is running", "db"]);

  await lab.send("collect", [holder]);
  await expect(region(page, "Claims")).toContainText(/orphaned.*May still be writing/);
  await expect(chain).toContainText(["nfs", "n1", `broken here${holder.ID.slice(0, 8)}`, "db"]);

  await lab.csiwatch("--grace", "1s");
  await open(page, `${lab.url}/volumes/default/data`);
  await expect(chain).toContainText(["nfs", "unknown", holder.ID.slice(0, 8), "unknown"]);
});

for (const [outage, effect] of [
  ["refuses", { answer: [500, "No cluster leader"] }],
  ["hangs", "hang"],
]) {
  test(`when Nomad ${outage}, the last view stays with its age and health is unknown`, async ({ page, lab }) => {
    await lab.start({ nodes: ["n1"] });
    await lab.run(nodes("nfs"));
    await lab.csiwatch();
    await open(page, lab.url);
    await expect(page.getByRole("heading", { level: 1 })).toHaveText("Storage is healthy");

    await lab.proxy({ call: ".", effect });
    await expect(page.getByRole("heading", { level: 1 })).toHaveText("Storage health is unknown");
    await expect(onMap(page, "nfs")).toContainText(/unknown.*1\/1/);
    await expect(page.getByRole("main")).toContainText(/This is the last view, from \d+ s ago/);
    await expect(page.getByRole("main")).toContainText(lab.nomadUrl);

    await lab.proxy();
    await expect(page.getByRole("heading", { level: 1 })).toHaveText("Storage is healthy");
  });
}
