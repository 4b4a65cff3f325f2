// The forms of a plan, when it is refused, blocked or interrupted.

import { act, confirm, expect, open, test } from "../support/fixtures";

const nodes = { id: "disk-nodes", plugin: "disk", role: "node" };

/** Changes the cluster, and waits until the open page has been drawn again. */
async function liveUpdate(page, lab, id) {
  const before = await page.locator("#page").getAttribute("data-revision");
  await lab.register({ id, plugin: "disk" });
  await expect(page.locator("#page")).not.toHaveAttribute("data-revision", before);
}

test("a form that is turned down keeps what was typed and its error, through live updates", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  await lab.run(nodes);
  await lab.register({ id: "data", plugin: "disk" });
  await lab.csiwatch("--grace", "1s");
  await open(page, `${lab.url}/volumes/default/data`);
  await act(page, "Force-deregister");
  await expect(await confirm(page, "data")).toContainText("succeeded");
  await page.getByRole("dialog").getByRole("button", { name: "Restore data" }).click();

  const typed = { Secrets: "user=bob\n</textarea>&oops", "Mount flags": "noatime", "Your name": "Ana", Reason: "undo" };
  for (const [name, text] of Object.entries(typed)) await page.getByRole("textbox", { name }).fill(text);
  await confirm(page, "data");
  await expect(page.locator("#error")).toContainText("Line 2 of the secrets");
  await liveUpdate(page, lab, "other");
  await expect(page.locator("#error")).toBeVisible();
  for (const [name, text] of Object.entries({ ...typed, "to confirm": "data" })) {
    await expect(page.getByRole("textbox", { name })).toHaveValue(text);
  }
  await page.getByRole("textbox", { name: "Secrets" }).fill("user=bob");
  await page.getByRole("button", { name: "Restore volume" }).click();
  await expect(page.getByRole("dialog")).toContainText(/by Ana, as browser.*undo.*succeeded/);

  // This form's answer is a page with no address of its own.
  await open(page, `${lab.url}/volumes/default/data`);
  // Emptied any sooner, the field could be put right by a live update.
  await page.evaluate(() =>
    addEventListener("submit", ({ target }) => target.querySelector("[name=id]").setAttribute("value", ""), true),
  );
  await act(page, "Force-deregister");
  await expect(page.locator("html[data-hydrated]")).toBeAttached();
  await expect(page.getByRole("main")).toContainText("The ID is empty");
  await liveUpdate(page, lab, "third");
  await expect(page.getByRole("main")).toContainText("The ID is empty");
  await expect(page).toHaveTitle(/Bad Request/);
});

test("a blocked plan is made again by a button, and a remedy starts a plugin", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  const group = { ReschedulePolicy: { Unlimited: true, Delay: 3600e9, DelayFunction: "constant" } };
  const [controller] = await lab.run(nodes, { id: "disk-controller", plugin: "disk", role: "controller", group });
  await lab.csiwatch("--grace", "1s");
  const data = { action: "evaluate-job", id: "disk-controller" };
  const blocked = await (await page.request.post(`${lab.url}/api/v1/plans`, { data })).json();
  await lab.send("fail", controller);
  await open(page, `${lab.url}/plans/${blocked.id}`);
  await page.getByRole("button", { name: "Plan again" }).click();
  await expect(page.getByRole("dialog")).toContainText("Nomad places what disk-controller lacks");

  await open(page, `${lab.url}/plugins/disk`);
  await page.getByRole("button", { name: "Evaluate disk-controller" }).click();
  const status = await confirm(page, "disk-controller");
  await expect(page.getByRole("dialog")).toContainText(/is pending.*can no longer be held back/);
  await lab.send("tend", "disk-controller");
  await expect(status).toContainText(/succeeded.*disk-controller is healthy/);
});

test("an interrupted action shows what is left, and is dismissed on the record", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  await lab.run(nodes);
  await lab.csiwatch("--grace", "1s");
  await open(page, `${lab.url}/jobs/default/disk-nodes`);
  await act(page, "Stop");
  await confirm(page, "disk-nodes");
  await page.getByRole("button", { name: "Stop watching" }).click();
  await expect(page.getByRole("dialog")).toContainText(
    /interrupted.*disk-nodes is stopped.*Left to do.*1 allocation left/,
  );
  await open(page, lab.url);
  await page.getByRole("link", { name: "See what is done and what is left" }).click();
  await page.getByText("Leave it as it is").click();
  await page.getByRole("textbox", { name: "Reason" }).fill("n1 is slow");
  await page.getByRole("button", { name: "Dismiss" }).click();
  await expect(page.getByRole("dialog")).toContainText(/Dismissed by browser at 127.0.0.1.*n1 is slow/);
  await expect(page.getByText("Interrupted:")).toHaveCount(0);
});
