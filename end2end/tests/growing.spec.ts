// Growing a volume from the page, with a real disk.

import AxeBuilder from "@axe-core/playwright";
import { act, expect, open, region, test } from "../support/fixtures";

test("a volume is grown from its page, and its plot and timeline show that @root", async ({ page, lab }) => {
  await lab.start({ clients: ["n1"] });
  await lab.csiwatch("--grace", "1s");
  await lab.send("offer", "disk");
  await lab.run(
    { id: "disk-nodes", plugin: "disk", role: "node", mounts: "xfs" },
    { id: "disk-controller", plugin: "disk", role: "controller" },
  );
  await lab.send("create", [{ id: "pg-data", plugin: "disk" }, 300 * 2 ** 20]);
  await lab.run({ id: "postgres", volume: "pg-data" });

  await open(page, `${lab.url}/volumes/default/pg-data`);
  await expect(region(page, "Safe to delete?")).toContainText("Job postgres needs it");
  await act(page, "Grow");

  const dialog = page.getByRole("dialog");
  const size = dialog.getByRole("textbox", { name: "New size" });
  await expect(size).toHaveValue("464MiB");
  await size.fill("100MiB");
  await dialog.getByRole("button", { name: "Update plan" }).click();
  await expect(dialog).toContainText("never shrinks");
  await size.fill("+100%");
  await dialog.getByRole("button", { name: "Update plan" }).click();
  await expect(dialog).toContainText("from 300.0 MiB to 600.0 MiB");
  expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations).toEqual([]);

  const grow = dialog.getByRole("button", { name: "Grow to 600.0 MiB" });
  await dialog.getByRole("textbox", { name: /to confirm/ }).fill("pg-data");
  await grow.click();
  await expect(dialog.getByRole("alert")).toContainText("no-secrets");
  await dialog.getByRole("checkbox", { name: /has no secrets/ }).check();
  await grow.click();
  await expect(dialog.getByRole("status")).toContainText("Its file system has 536.0 MiB");

  await open(page, `${lab.url}/volumes/default/pg-data`);
  await expect(page.getByRole("img", { name: /size went from 236.0 MiB to 536.0 MiB/ })).toBeVisible();
  await expect(region(page, "Timeline")).toContainText("Its disk grew from 300.0 MiB to 600.0 MiB");
});
