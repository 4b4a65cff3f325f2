// A full disk and a dead mount, with a real probe.

import AxeBuilder from "@axe-core/playwright";
import { action, confirm, expect, open, region, row, test } from "../support/fixtures";
import { PROBE_SECRET } from "../support/lab";

test("a full disk and a dead mount are seen, and the mount is cured from its page @root", async ({ page, lab }) => {
  await lab.start({ clients: ["n1"] });
  await lab.csiwatch("--grace", "1s", "--probe-secret", PROBE_SECRET);
  await lab.run({ id: "disk-nodes", plugin: "disk", role: "node", node_only: true, mounts: "ext4" });
  await lab.register({ id: "pg-data", plugin: "disk", fields: { Name: "Orders primary" } });
  await lab.register({ id: "uploads", plugin: "disk", fields: { Context: { file_system: "fuse" } } });
  await lab.register({ id: "spare", plugin: "disk" });
  await lab.run(
    { id: "postgres", volume: "pg-data", writes: true },
    { id: "gallery", volume: "uploads", writes: true },
  );
  await open(page, `${lab.url}/volumes/default/pg-data`);
  await expect(page.getByText("Nothing has checked the mount on n1.")).toHaveCount(1);
  await expect(region(page, "Space")).toContainText("Nomad's client said so");
  await page.getByRole("link", { name: "A probe", exact: true }).click();
  await expect(page.getByText("nomad job run -var to=").first()).toBeVisible();
  await page.goBack();

  await lab.send("probe", "n1");
  await expect(row(page, "Mounts", "n1")).toContainText(/ok.*sh \(\d+\).*ext4 on \/dev\/loop/);
  await expect(page.locator("#unverified")).toHaveCount(0);
  await lab.send("fillVolume", ["n1", "pg-data", 90]);
  await expect(region(page, "Findings")).toContainText(/past 85% full[\s\S]*are used \(9\d%\)/);
  await expect(region(page, "Over time").getByRole("img", { name: /Use over the last .*: 2\d\.\d MiB/ })).toBeVisible();
  expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations).toEqual([]);

  await open(page, `${lab.url}/volumes`);
  await page.getByRole("combobox", { name: "Use" }).selectOption("90");
  await page.getByRole("button", { name: "Filter" }).click();
  await expect(row(page, "Volumes", "pg-data")).toContainText(/Orders primary.*9\d%/);
  await expect(row(page, "Volumes", "spare")).toHaveCount(0);
  await open(page, `${lab.url}/nodes`);
  await expect(row(page, "Nodes", "n1")).toContainText("reports");

  await open(page, `${lab.url}/volumes/default/uploads`);
  await lab.send("signalFuse", ["n1", "uploads", "KILL"]);
  await expect(row(page, "Mounts", "n1")).toContainText(/failing.*not connected/);
  await region(page, "Findings")
    .getByRole("button", { name: /^Replace/ })
    .first()
    .click();
  const holder = (await lab.allocations("gallery"))[0].ID;
  await expect(await confirm(page, holder.slice(0, 8))).toContainText("gallery has started", { timeout: 90_000 });
  await open(page, `${lab.url}/volumes/default/uploads`);
  await expect(page.locator("#title")).toContainText("healthy");

  await lab.nomad("DELETE", "/v1/volume/csi/spare");
  await open(page, `${lab.url}/volumes`);
  await page.getByRole("link", { name: "Former volumes" }).click();
  await row(page, "Former volumes", "spare").getByRole("link", { name: "spare" }).click();
  await expect(await action(page, "Restore")).toBeEnabled();
});
