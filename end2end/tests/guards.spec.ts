// Each guard refuses in the dialog and in the API, and no write reaches Nomad.

import { act, action, confirm, expect, open, region, test } from "../support/fixtures";

/** Job `db` writes to `data` on n1. The plugin has a controller on n2. */
async function withDatabase(lab, { real, grace = "1s" }) {
  await lab.start(real ? { clients: ["n1", "n2"] } : { nodes: ["n1", "n2"] });
  const nodes = { id: "disk-nodes", plugin: "disk", role: "node" };
  const controller = { id: "disk-controller", plugin: "disk", role: "controller", on: "n2" };
  await lab.run(nodes, ...(real ? [controller] : []));
  for (const id of ["data", "other"]) await lab.register({ id, plugin: "disk" });
  if (!real) await lab.run(controller);
  const [holder] = await lab.run({ id: "db", volume: "data", on: "n1" });
  await lab.csiwatch("--grace", grace);
  return holder;
}

const post = (page, lab, route, data) => page.request.post(`${lab.url}/api/v1/${route}`, { data });

/** The plan is blocked for that reason, the dialog says why, and applying it anyway sends nothing. */
async function expectRefusal(page, lab, [name, id], code, words) {
  const before = await lab.writes();
  let plan = {};
  await expect(async () => {
    plan = await (await post(page, lab, "plans", { action: name, id })).json();
    expect(plan.blockers.map((blocker) => blocker.code)).toContain(code);
  }).toPass({ timeout: 120_000 });
  expect(plan).toMatchObject({ allowed: false, steps: [] });
  await page.goto(`${lab.url}/plans/${plan.id}`);
  await expect(page.getByRole("dialog")).toContainText(words);
  await expect(page.getByRole("dialog").getByRole("textbox")).toHaveCount(0);
  const forced = await post(page, lab, `plans/${plan.id}/apply`, {
    confirm: id,
    acknowledge: ["holder-has-stopped", "disk-is-detached"],
  });
  expect(forced.status()).toBe(409);
  expect(await lab.writes()).toEqual(before);
}

test("each guard refuses on real clients, and no write reaches Nomad", { tag: "@root" }, async ({ page, lab }) => {
  const holder = await withDatabase(lab, { real: true });
  await lab.run({ id: "plain" });
  const refuse = (...how) => expectRefusal(page, lab, ...how);
  await refuse(["purge-job", "plain"], "not-csi", "runs no CSI plugin and uses no volume");
  await refuse(["purge-job", "db"], "claim-in-use", "Stop db first");
  for (const name of ["stop-job", "purge-job"]) {
    await refuse([name, "disk-nodes"], "last-instance", "could unmount data");
    await refuse([name, "disk-controller"], "last-controller", "last controller of disk");
  }
  await refuse(["detach-volume", "data"], "no-dead-claim", "is running");
  await refuse(["force-deregister-volume", "data"], "claim-in-use", "is running");
  await refuse(["force-deregister-volume", "data/delete"], "unsafe-id", "another object");
  await refuse(["restore-volume", "data"], "id-taken", "erase its secrets");
  await refuse(["restore-volume", "never-saved"], "no-saved-spec", "no saved spec");

  await lab.proxy({ call: "GET /v1/nodes", effect: { answer: [403, "Permission denied"] } });
  await refuse(["force-deregister-volume", "other"], "unreadable", "list of nodes cannot be read");
  await lab.proxy();
  expect(await lab.writes()).toEqual([]);

  // A saved spec, whose disk another volume has since taken.
  await open(page, `${lab.url}/volumes/default/other`);
  await act(page, "Force-deregister");
  await expect(await confirm(page, "other")).toContainText("succeeded");
  await lab.register({ id: "twin", plugin: "disk", fields: { ExternalID: "ext-default-other" } });
  await lab.run({ id: "squatter", volume: "twin", on: "n2" });
  await refuse(["restore-volume", "other"], "disk-claimed", "twin is the same disk");

  // The holder ends with its node plugin gone. Its claim stays, because the controller cannot detach it.
  await lab.send("fault", ["disk.ControllerUnpublishVolume", "fail"]);
  await lab.makeIneligible("n1");
  await lab.send("killTask", ["disk-nodes", "n1"]);
  await lab.nomad("DELETE", "/v1/job/db");
  await refuse(["detach-volume", "data"], "node-plugin-down", "n1 is up but has no healthy instance");
  expect(await lab.claims("data")).toEqual([holder.ID]);
  await lab.send("fault", ["disk.ControllerUnpublishVolume", null]);
  await expect.poll(() => lab.claims("data")).toEqual([]);

  // The controller dies together with the holder of another volume.
  await lab.send("powerOff", "n2");
  await refuse(["detach-volume", "twin"], "controller-down", "has no healthy one");
  await refuse(["restore-volume", "other"], "controller-down", "has no healthy one");
});

test("a holder that is stopping blocks what Nomad itself would allow", async ({ page, lab }, { project }) => {
  await withDatabase(lab, { real: false });
  const [bystander] = await lab.run({ id: "bystander", volume: "other", on: "n2" });
  await lab.send("setNodeStatus", ["n1", "down"]);
  await lab.nomad("DELETE", "/v1/job/bystander");
  await lab.send("hang", bystander);
  await expectRefusal(page, lab, ["force-deregister-volume", "other"], "claim-in-use", /is stopping|told to stop/);
  if (project.name === "older") {
    await expectRefusal(page, lab, ["detach-volume", "data"], "reaper-would-unmount", "also unmount other");
    await expectRefusal(page, lab, ["force-deregister-volume", "data"], "reaper-would-unmount", "also unmount other");
  } else {
    await open(page, `${lab.url}/volumes/default/data`);
    await expect(await action(page, "Detach")).toBeEnabled();
  }
});

test("a holder that vanished while it ran blocks a detach elsewhere", async ({ page, lab }) => {
  const holder = await withDatabase(lab, { real: false, grace: "20s" });
  const [bystander] = await lab.run({ id: "bystander", volume: "other", on: "n2" });
  await lab.send("fail", holder);
  await open(page, `${lab.url}/volumes/default/data`);
  await expect(await action(page, "Detach")).toBeEnabled();
  await lab.send("collect", [bystander]);
  await expect(await action(page, "Detach")).toBeDisabled();
  await expectRefusal(page, lab, ["detach-volume", "data"], "reaper-would-unmount", "also unmount other");
});

test("a blocked action stays visible, says why, and says what lifts the block", async ({ page, lab }) => {
  await withDatabase(lab, { real: false });
  await open(page, `${lab.url}/jobs/default/db`);
  await expect(await action(page, "Purge")).toBeDisabled();
  await expect(region(page, "Actions")).toContainText(/Blocked\. data is claimed by allocation \w+ of db on n1/);
  await expect(region(page, "Actions")).toContainText("Stop db first.");
  await act(page, "Stop");
  const status = await confirm(page, "db");
  await expect(page.getByRole("dialog")).toContainText("1 allocation left");
  await lab.send("tend", "db");
  await expect(status).toContainText("succeeded");
  await page.getByRole("link", { name: "Close" }).click();
  await expect(await action(page, "Purge")).toBeEnabled();
});

test("a plan is refused when the cluster changed after it was made", async ({ page, lab }) => {
  await withDatabase(lab, { real: false });
  await open(page, `${lab.url}/volumes/default/other`);
  await act(page, "Force-deregister");
  await expect(page.getByRole("dialog")).toBeVisible();
  const viaApi = await (await post(page, lab, "plans", { action: "force-deregister-volume", id: "other" })).json();
  await lab.run({ id: "newcomer", volume: "other" });

  await expect(await confirm(page, "other")).toContainText(
    /refused.*The cluster changed.*claimed by allocation \w+ of newcomer/,
  );
  expect((await post(page, lab, `plans/${viaApi.id}/apply`, { confirm: "other" })).status()).toBe(409);
  expect(await lab.writes()).toEqual([]);
});
