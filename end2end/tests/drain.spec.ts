// A drain in the browser: its progress, a cancel and a crash.

import { act, action, awaitStatus, confirm, expect, open, region, test } from "../support/fixtures";

test("a drain is followed live, cancelled, continued after a crash, and undone", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  await lab.run({ id: "disk-nodes", plugin: "disk", role: "node" });
  await lab.register({ id: "data", plugin: "disk" });
  await lab.run({ id: "db", volume: "data" });
  await lab.csiwatch();
  const dialog = page.getByRole("dialog");
  await open(page, `${lab.url}/nodes/${await lab.send("nodeId", "n1")}`);
  await act(page, "Drain");
  await expect(dialog).toContainText(/db \(allocation \w+, with data\) has nowhere to go/);
  const status = await confirm(page, "n1");
  await expect(dialog).toContainText("1 allocation left");
  await expect(dialog.getByRole("region", { name: "Volumes leaving" })).toContainText(/0 of 1 released.*data.*in use/);
  const other = await page.context().newPage();
  await open(other, `${lab.url}/nodes/${await lab.send("nodeId", "n1")}`);
  await expect(await action(other, "Enable")).toBeDisabled();
  await other.close();
  await dialog.getByRole("textbox", { name: "Your name" }).fill("Ana");
  await dialog.getByRole("textbox", { name: "Reason" }).fill("wrong node");
  await dialog.getByRole("button", { name: "Cancel" }).click();
  await expect(status).toContainText(/cancelled by Ana.*wrong node.*n1 stays ineligible/);

  await dialog.getByRole("button", { name: "Drain n1" }).click();
  await expect(await confirm(page, "n1")).toContainText("running");
  await expect(dialog).toContainText("1 allocation left");
  await page.getByRole("link", { name: "Close" }).click();
  await lab.send("restartCsiwatch");
  await page.getByRole("link", { name: "See what is done and what is left" }).click();
  await expect(status).toContainText(/interrupted.*after 1 of 4 steps/);

  await dialog.getByRole("button", { name: "Drain n1" }).click();
  await expect(await confirm(page, "n1")).toContainText("running");
  expect((await lab.allocations("disk-nodes"))[0].DesiredStatus).toBe("run");
  await awaitStatus(status, "succeeded", async () => {
    for (const job of ["db", "disk-nodes"]) await lab.send("tend", job);
  });

  await page.getByRole("link", { name: "Close" }).click();
  await expect(region(page, "Safe to reboot?")).toContainText("Yes");
  await expect(region(page, "Volumes leaving")).toContainText(/1 of 1 released.*data.*stopped/);
  await act(page, "Enable");
  await expect(await confirm(page, "n1")).toContainText(/succeeded.*n1 is eligible/);
  await open(page, `${lab.url}/audit`);
  await expect(page.getByRole("table")).toContainText("interrupted, settled");
});
