// What a viewer has typed survives outages, sign-ins and live updates.

import { expect, open, region, test } from "../support/fixtures";

const plugin = { id: "nfs-nodes", plugin: "nfs", role: "node" };

async function withDeadClaim(lab, acl) {
  await lab.start({ nodes: ["n1"], acl, keepsDeadClaims: true });
  await lab.run(plugin);
  await lab.register({ id: "data", plugin: "nfs" });
  const [holder] = await lab.run({ id: "db", volume: "data" });
  await lab.csiwatch("--grace", "1s");
  await lab.send("fail", holder);
}

async function signIn(page, token) {
  await page.getByLabel("Nomad token").fill(token);
  await page.getByRole("button", { name: "Sign in" }).click();
}

test("a note outlasts an outage of Nomad and the end of its session", async ({ page, lab }) => {
  await withDeadClaim(lab, true);
  const token = await lab.send("tokenWith", 'namespace "default" { policy = "read" }');
  await open(page, `${lab.url}/incidents`);
  await signIn(page, token);
  await page.getByRole("link", { name: "data is held by a dead claim" }).click();
  await expect(page.locator("html[data-hydrated]")).toBeAttached();
  const [note, incident] = [page.getByRole("textbox", { name: "Add a note" }), page.url()];
  await expect(region(page, "Notes")).toContainText("for those whose token has csi-read-volume in namespace default");
  await note.fill("Half a thought");

  await lab.proxy({ call: "", effect: { answer: [503, "away"] } });
  await expect(page.getByRole("banner")).toContainText("old");
  await expect(note).toHaveValue("Half a thought");
  await lab.proxy();

  await page.context().clearCookies();
  await expect(page.locator("#draft")).toContainText("Half a thought");
  await signIn(page, token);
  await expect(page).toHaveURL(incident);
  await expect(note).toHaveValue("Half a thought");
  await page.getByRole("button", { name: "Add", exact: true }).click();
  await expect(region(page, "Notes").getByRole("listitem")).toContainText("Half a thought");
  await expect(page.locator("html[data-hydrated]")).toBeAttached();
  await expect(note).toHaveValue("");

  await test.step("a form that is sent too late gives its text back", async () => {
    await page.context().clearCookies();
    const headers = { origin: lab.url, referer: incident };
    const reply = await page.request.post(`${incident}/notes`, { form: { text: "<b>Too late</b>" }, headers });
    expect(await reply.text()).toContain("You had written: &lt;b&gt;Too late");
    expect(await reply.text()).toContain(`name="next" value="${new URL(incident).pathname}"`);
  });

  await open(page, `${lab.url}/findings/claim-stale:default:data`);
  await signIn(page, token);
  await expect(page.getByRole("button", { name: "Mute", exact: true })).toBeDisabled();
});

test("a reason stays on the screen when its finding clears under it", async ({ page, lab }) => {
  await withDeadClaim(lab, false);
  await open(page, `${lab.url}/findings/claim-stale:default:data`);
  await page.getByRole("textbox", { name: "Reason" }).fill("Being rebuilt");
  await lab.register({ id: "other", plugin: "nfs" });
  await expect(page.locator("#draft")).toContainText("Being rebuilt");
  await page.getByRole("button", { name: "Discard" }).click();
  await expect(page.locator("#draft")).toHaveCount(0);
});

test("a new note is shown, however many came before", async ({ page, lab }) => {
  await withDeadClaim(lab, false);
  await open(page, `${lab.url}/incidents`);
  await page.getByRole("link", { name: "data is held by a dead claim" }).click();
  await expect(region(page, "Notes")).toBeVisible();
  const notes = `${page.url().replace("/incidents/", "/api/v1/incidents/")}/notes`;
  for (let number = 0; number < 15; number++) await page.request.post(notes, { data: { text: `Note ${number}` } });
  await page.getByRole("textbox", { name: "Add a note" }).fill("The sixteenth");
  await page.getByRole("button", { name: "Add", exact: true }).click();
  await expect(region(page, "Notes").getByRole("listitem")).toHaveText([/The sixteenth/]);
});
