// Volume snapshots from the page, with a real disk.

import AxeBuilder from "@axe-core/playwright";
import { confirm, expect, open, region, test } from "../support/fixtures";

test("a volume snapshot is taken and restored from the volume's page @root", async ({ page, lab }) => {
  await lab.start({ clients: ["n1"] });
  await lab.csiwatch("--grace", "1s");
  await lab.send("offer", "disk");
  await lab.run(
    { id: "disk-nodes", plugin: "disk", role: "node", mounts: "ext4" },
    { id: "disk-controller", plugin: "disk", role: "controller" },
  );
  await lab.send("create", [{ id: "pg-data", plugin: "disk" }, 32 * 2 ** 20]);
  await lab.run({ id: "postgres", volume: "pg-data" });
  await lab.send("writeFile", ["n1", "pg-data", "orders", "as they were"]);

  const dialog = page.getByRole("dialog");
  const snapshots = region(page, "Volume snapshots");
  await open(page, `${lab.url}/volumes/default/pg-data`);
  await snapshots.getByRole("button", { name: "Take snapshot" }).click();
  await expect(dialog).toContainText("crash-consistent");
  await expect(await confirm(page, "pg-data")).toContainText(/snap-\w+ .*ready/);
  await lab.send("writeFile", ["n1", "pg-data", "orders", "ruined"]);

  await open(page, `${lab.url}/volumes/default/pg-data`);
  await expect(snapshots.getByRole("row").filter({ hasText: "snap-" })).toHaveCount(1);
  expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations).toEqual([]);
  await snapshots.getByRole("button", { name: "Restore" }).click();
  await dialog.getByRole("textbox", { name: "New volume" }).fill("pg-again");
  await page.keyboard.press("Tab");
  // The plan still has the old ID, so it cannot be confirmed.
  await expect(dialog.getByRole("button", { name: "Restore snapshot" })).toBeHidden();
  await dialog.getByRole("button", { name: "Update plan" }).click();
  await expect(dialog.getByRole("listitem").filter({ hasText: "pg-again" }).first()).toBeVisible();
  await confirm(page, "pg-data");
  await expect(dialog).toContainText('source = "pg-again"');

  await lab.run({ id: "reader", volume: "pg-again" });
  expect(await lab.send("readFile", ["n1", "pg-again", "orders"])).toBe("as they were");
  expect(await lab.send("readFile", ["n1", "pg-data", "orders"])).toBe("ruined");
});
