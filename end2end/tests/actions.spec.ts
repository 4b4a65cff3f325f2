// Repairs on real clients, from the button to the result in Nomad.

import { act, confirm, expect, open, region, row, test } from "../support/fixtures";

/** A real client killed while job `db` writes to `data` on it. The replacement waits on n2. */
async function loseTheHolder(lab, { controller }) {
  await lab.start({ clients: ["n1", "n2"] });
  const controllers = controller ? [{ id: "disk-controller", plugin: "disk", role: "controller", on: "n2" }] : [];
  await lab.run({ id: "disk-nodes", plugin: "disk", role: "node", node_only: !controller }, ...controllers);
  await lab.register({ id: "data", plugin: "disk", fields: { Context: { share: "/exports/data" } } });
  const Affinities = [{ LTarget: `\${node.unique.name}`, Operand: "=", RTarget: "n1", Weight: 100 }];
  const [holder] = await lab.run({ id: "db", volume: "data", job: { Affinities } });
  expect(holder.NodeName).toBe("n1");
  await lab.csiwatch("--grace", "1s");
  await lab.send("powerOff", "n1");
  const blocked = async () => (await fetch(`${lab.url}/api/v1/findings/placement-blocked:default:db`)).text();
  await expect.poll(blocked, { timeout: 60_000 }).toContain("claim-stale");
  return holder;
}

const actionTimeout = { timeout: 150_000 };

test.describe("on real clients", { tag: "@root" }, () => {
  for (const [kind, controller] of [
    ["node-only", false],
    ["controller", true],
  ]) {
    test(`detaching from a dead client gets the job running, with only a ${kind} plugin`, async ({ page, lab }) => {
      const holder = await loseTheHolder(lab, { controller });
      await open(page, `${lab.url}/jobs/default/db`);
      const why = region(page, "Why is this not running?");
      // Where no controller takes the disk from the lost node, the first step holds the replacement back.
      await expect(why.getByRole("button", { name: controller ? "Detach data" : "Stop db" }).first()).toBeVisible();
      if (!controller) await why.getByText("Evidence and what to do").first().click();
      await why.getByRole("button", { name: "Detach data" }).click();
      const dialog = page.getByRole("dialog", { name: "Detach data" });
      await expect(dialog.getByRole("checkbox")).toHaveAccessibleName(/host is off.*On n1 \(127.0.0.1\)/);
      await dialog.getByRole("textbox", { name: "to confirm" }).fill("dat");
      await expect(dialog.getByRole("button", { name: "Detach volume" })).toBeDisabled();

      const status = await confirm(page, "data");
      await expect(status).toContainText(/succeeded.*Claim released\. db is running on n2/, actionTimeout);
      expect(await lab.claims("data")).not.toContain(holder.ID);
      expect(await lab.runningOn("db")).toEqual(["n2"]);
      expect((await lab.send("pluginCalls")).includes("disk n2 ControllerUnpublishVolume ext-default-data ok")).toBe(
        controller,
      );
      expect((await lab.writes()).some((call) => call.startsWith("PUT /v1/jobs"))).toBe(controller);
      for (const list of ["jobs", "volumes?type=csi", "plugins?type=csi"]) {
        expect(JSON.stringify(await lab.nomad("GET", `/v1/${list}`))).not.toContain("csiwatch");
      }

      await open(page, `${lab.url}/audit`);
      await expect(row(page, "Audit log", "detach-volume")).toContainText(/succeeded.*data.*browser at 127.0.0.1/);
      await page.getByRole("link", { name: "detach-volume" }).click();
      const call = dialog.getByText(/^PUT \/v1\/volume\/csi\/csiwatch-wake/);
      await expect(call).toBeHidden();
      await dialog.getByText("The calls to Nomad").click();
      await expect(call).toBeVisible();
      await expect(dialog).toContainText(/\d\d UTC: Accepted/);
    });
  }

  test("a controller that hangs or refuses fails the detach, and deregister and restore repair it", async ({
    page,
    lab,
  }) => {
    test.slow();
    const holder = await loseTheHolder(lab, { controller: true });
    for (const fault of ["hang", "fail"]) {
      await lab.send("fault", ["disk.ControllerUnpublishVolume", fault]);
      await open(page, `${lab.url}/volumes/default/data`);
      if (fault === "fail") await expect(page.getByRole("article", { name: "release-failing" })).toBeVisible();
      await act(page, "Detach");
      await expect(await confirm(page, "data")).toContainText(/failed at step 5.*still claimed/, actionTimeout);
      await expect(page.getByRole("dialog")).toContainText("Read the logs of disk");
      expect(await lab.claims("data")).toEqual([holder.ID]);
    }

    await page.getByRole("dialog").getByRole("button", { name: "Force-deregister data" }).click();
    await expect(page.getByRole("dialog", { name: "Force-deregister data" })).toContainText("never returns secrets");
    await expect(await confirm(page, "data")).toContainText("succeeded");
    expect((await lab.nomad("GET", "/v1/volume/csi/data")).status).toBe(404);

    await lab.send("fault", ["disk.ControllerUnpublishVolume", null]);
    await page.getByRole("dialog").getByRole("button", { name: "Restore data" }).click();
    await expect(page.getByRole("checkbox")).toHaveAccessibleName(/ext-default-data is detached from.*on n1/);
    await page.getByRole("textbox", { name: "Mount flags" }).fill("noatime");
    await expect(await confirm(page, "data")).toContainText(/succeeded.*db is running on n2/, actionTimeout);
    expect(await lab.runningOn("db")).toEqual(["n2"]);
    expect((await lab.nomad("GET", "/v1/volume/csi/data")).body).toMatchObject({
      ExternalID: "ext-default-data",
      Context: { share: "/exports/data" },
      MountOptions: { MountFlags: ["[REDACTED]"] },
    });
  });

  test.describe("without JavaScript", () => {
    test.use({ javaScriptEnabled: false });

    test("a crashed plugin job is purged", async ({ page, lab }) => {
      await lab.start({ clients: ["n1", "n2"] });
      await lab.send("submit", { id: "ceph-nodes", plugin: "ceph", role: "node", crash: true });
      const states = async () => (await lab.allocations("ceph-nodes")).map((alloc) => alloc.ClientStatus);
      await expect.poll(async () => new Set(await states()), { timeout: 60_000 }).toEqual(new Set(["failed"]));
      await lab.csiwatch("--grace", "1s");
      await expect(async () => {
        await page.goto(lab.url);
        await expect(page.getByRole("article", { name: "plugin-never-healthy" })).toBeVisible({ timeout: 500 });
      }).toPass();

      await page.getByRole("link", { name: "Details of plugin-never-healthy" }).click();
      await page.getByRole("button", { name: "Purge ceph-nodes" }).click();
      await page.getByRole("textbox", { name: "to confirm" }).fill("ceph");
      await page.getByRole("button", { name: "Purge job" }).click();
      await expect(page.getByRole("alert").last()).toContainText('must be exactly "ceph-nodes"');
      expect(await lab.writes()).toEqual([]);

      await expect(await confirm(page, "ceph-nodes")).toContainText(/succeeded.*The job is gone/);
      expect((await lab.nomad("GET", "/v1/job/ceph-nodes")).status).toBe(404);
    });
  });
});
