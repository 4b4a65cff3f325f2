// The five incidents, repaired by what the overview says.

import { act, awaitStatus, confirm, expect, open, region, test } from "../support/fixtures";

const cardOnOverview = async (page, lab, code) => {
  await open(page, lab.url);
  return region(page, "Root causes").getByRole("article", { name: code });
};

test("an operator gets from the five incidents to a healthy verdict by what the overview says", async ({
  page,
  lab,
}) => {
  await lab.start({});
  await lab.send("incidents");
  await lab.csiwatch("--grace", "1s");
  const playClients = () => lab.send("tendIncidents");

  await test.step("the zombie claim", async () => {
    const card = await cardOnOverview(page, lab, "claim-orphaned");

    await expect(card).toContainText("1 job is blocked: postgres");
    await card.getByRole("button", { name: "Detach pg-data" }).click();
    await awaitStatus(await confirm(page, "pg-data"), /succeeded.*postgres is running/, playClients);
    await expect(page.getByRole("dialog")).toContainText(/Warned: The holder's node.*Vouched: I have checked/);
  });

  await test.step("the forced drain", async () => {
    const card = await cardOnOverview(page, lab, "drain-unsafe");
    await card.getByRole("button", { name: "Enable store-1" }).click();
    await awaitStatus(await confirm(page, "store-1"), /succeeded.*Running again: search/, playClients);
    expect(await lab.runningOn("search")).toEqual(["store-1"]);
  });

  await test.step("the ghost job", async () => {
    const card = await cardOnOverview(page, lab, "plugin-never-healthy");
    await card.getByRole("link", { name: "What to do" }).click();
    await page.getByRole("button", { name: "Purge ceph-nodes" }).click();
    await expect(await confirm(page, "ceph-nodes")).toContainText(/succeeded.*The job is gone/);
    expect((await page.goto(`${lab.url}/jobs/default/ceph-nodes`)).status()).toBe(404);
    await expect(region(page, "Recent actions")).toContainText("purge-job");
  });

  await test.step("the stuck stop", async () => {
    const card = await cardOnOverview(page, lab, "alloc-stuck-stopping");
    await card.getByRole("link", { name: "Details" }).click();
    await expect(page.getByRole("article")).toContainText("list its processes with this command");
    await open(page, lab.url);
    await lab.send("killStuckTasks");
  });

  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Storage is healthy");
  await expect(region(page, "Worth knowing")).toContainText("Nomad counts 4/7 nodes where 4/4 is true");
});

test("a purge of stuck allocations says that their tasks may run on, and so do their nodes", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  const [stuck] = await lab.run({ id: "nfs-nodes", plugin: "nfs", role: "node" });
  await lab.nomad("DELETE", "/v1/job/nfs-nodes");
  await lab.send("hang", stuck);
  await lab.csiwatch("--grace", "1s");
  await open(page, `${lab.url}/jobs/default/nfs-nodes`);
  await expect(page.getByRole("main")).toContainText("0/0, and 1 stuck");
  await act(page, "Stop");
  await expect(page.getByRole("dialog")).toContainText("stopping it again does not end a stuck task");
  await page.getByRole("link", { name: "Close" }).click();

  await act(page, "Purge");
  await expect(await confirm(page, "nfs-nodes")).toContainText(/succeeded.*stuck tasks may still run on n1/);
  await open(page, `${lab.url}/nodes/${await lab.send("nodeId", "n1")}`);
  await expect(region(page, "Notes")).toContainText(`${stuck.ID.slice(0, 8)} of nfs-nodes would not stop`);
});
