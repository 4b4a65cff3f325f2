// A lost writer, on each page that shows it.

import AxeBuilder from "@axe-core/playwright";
import { awaitStatus, confirm, expect, open, region, row, test } from "../support/fixtures";

test("a lost writer is followed from its card to a reused ID, and settled from the list of doubts", async ({
  page,
  lab,
}) => {
  const expectAccessible = async (name) => {
    expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations, name).toEqual([]);
  };
  await lab.start({ nodes: ["n1"], keepsDeadClaims: true });
  await lab.run({ id: "nfs-nodes", plugin: "nfs", role: "node" });
  await lab.register({ id: "data", plugin: "nfs" });
  await lab.run({ id: "db", volume: "data" });
  await lab.send("addNodes", ["n2"]);
  await lab.nomad("PUT", "/v1/job/nfs-nodes/evaluate", { JobID: "nfs-nodes" });
  await expect.poll(async () => (await lab.allocations("nfs-nodes")).length).toBe(2);
  await lab.send("tend", "nfs-nodes");
  await lab.csiwatch("--grace", "1s");
  await open(page, `${lab.url}/volumes/default/data`);
  await expect(row(page, "Writers", "n1")).toContainText("running");

  await lab.send("setNodeStatus", ["n1", "down"]);
  await expect(row(page, "Writers", "n1")).toContainText("in doubt");
  await lab.register({ id: "spare", plugin: "nfs" });
  await expect(region(page, "Findings")).toContainText("Nobody saw");
  await expectAccessible("volume");
  await open(page, `${lab.url}/nodes/${await lab.send("nodeId", "n1")}`);
  await expect(row(page, "Writers in doubt", "data")).toBeVisible();
  await expectAccessible("node");

  await open(page, lab.url);
  await expectAccessible("overview");
  await region(page, "Root causes").getByRole("button", { name: "Stop db" }).click();
  const stopped = await confirm(page, "db");
  await awaitStatus(stopped, /succeeded.*may still be writing/, () => lab.send("tend", "db"));
  await expect(page.getByRole("dialog")).toContainText("nomad job revert");
  await expectAccessible("stopped");

  await lab.nomad("DELETE", "/v1/volume/csi/data");
  await lab.register({ id: "data", plugin: "nfs", fields: { ExternalID: "ext-new" } });
  await open(page, `${lab.url}/volumes/default/data`);
  await row(page, "Other disks that had this ID", "data").getByRole("link", { name: "data" }).click();
  await expect(page.locator("#title")).toContainText("former disk");
  await expect(row(page, "Writers", "n1")).toContainText("in doubt");
  await expectAccessible("former");

  await open(page, `${lab.url}/volumes`);
  await expectAccessible("volumes");
  await page.getByRole("link", { name: "Settle them" }).click();
  await expect(row(page, "Writers in doubt", "n1")).toContainText("ext-default-data");
  await expectAccessible("doubts");
  await page.getByRole("button", { name: "Confirm" }).click();
  await expect(page.getByRole("dialog")).toContainText("I have checked that each host is off");
  await expectAccessible("confirm");
  await expect(await confirm(page, "n1")).toContainText("succeeded");
  await open(page, `${lab.url}/writers-in-doubt`);
  await expect(page.getByText("No writer is in doubt")).toBeVisible();
});
