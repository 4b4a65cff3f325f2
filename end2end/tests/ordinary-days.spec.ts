// The pages for a week without an incident: job checks, planned work and what each team has.

import { readFile } from "node:fs/promises";
import AxeBuilder from "@axe-core/playwright";
import { expect, open, region, row, test } from "../support/fixtures";

const plugin = { id: "disk-nodes", plugin: "disk", role: "node" };

function jobFile(source) {
  return `# </textarea><script>document.title = "ran"</script>
job "app" {
  group "main" {
    volume "data" {
      type            = "csi"
      source          = "${source}"
      access_mode     = "single-node-writer"
      attachment_mode = "file-system"
    }
    task "app" {
      driver = "exec"
    }
  }
}`;
}

test("a pasted job is judged, stays in the form as text, and is not submitted", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  await lab.run(plugin);
  await lab.register({ id: "pg-data", plugin: "disk" });
  await lab.csiwatch();
  await open(page, `${lab.url}/volumes`);
  await expect(row(page, "Volumes", "pg-data")).toBeVisible();
  await open(page, `${lab.url}/check-job`);
  const field = page.getByRole("textbox", { name: "Job file" });
  const check = async (text) => {
    await field.fill(text);
    await page.getByRole("button", { name: "Check", exact: true }).click();
  };

  await check(jobFile("pg-dta"));
  await expect(page.getByRole("article", { name: "volume-missing" })).toContainText(/pg-dta.*pg-data/);
  await expect(field).toHaveValue(jobFile("pg-dta"));
  await expect(page).toHaveTitle(/Check a job/);
  expect((await new AxeBuilder({ page }).setLegacyMode().analyze()).violations).toEqual([]);

  await check(jobFile("pg-data").replace("driver =", "driver"));
  await expect(page.locator("#verdict")).toContainText(/The job was not checked.*:11,/);

  await check(jobFile("pg-data"));
  await expect(page.locator("#verdict")).toHaveAttribute("data-tone", "healthy");
  await expect(page.getByRole("article")).toHaveAccessibleName("writer-unfenced");
  expect((await lab.nomad("GET", "/v1/job/app")).status).toBe(404);
});

test("maintenance that is planned in the form shows, mutes an outage, and can be ended", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  const [instance] = await lab.run(plugin);
  await lab.register({ id: "data", plugin: "disk" });
  await lab.run({ id: "db", volume: "data" });
  await lab.csiwatch("--grace", "1s");
  await open(page, `${lab.url}/volumes`);
  await expect(row(page, "Volumes", "data")).toBeVisible();

  await open(page, `${lab.url}/alerts`);
  const form = region(page, "Plan maintenance");
  await form.getByRole("combobox").selectOption("plugin");
  await form.getByLabel("ID, or a node's name").fill("disk");
  await form.getByLabel("End in UTC").fill(new Date(Date.now() + 3_600_000).toISOString().slice(0, 16));
  await form.getByLabel("Reason").fill("New <b>driver</b>");
  await form.getByRole("button", { name: "Plan maintenance" }).click();
  await expect(region(page, "Mutes")).toContainText("New <b>driver</b>");

  await page.goto(`${lab.url}/status`);
  await expect(page.locator(".maintenance")).toHaveText(/^Maintenance until [^<>]* UTC\.$/);
  await open(page, lab.url);
  await lab.makeIneligible("n1");
  await lab.send("fail", instance);
  await expect(page.locator("#maintenance")).toContainText(/on plugin disk.*muted finding.*New <b>driver/);

  await page.getByRole("link", { name: "See the mutes" }).click();
  await page.getByRole("button", { name: "Unmute Maintenance on disk" }).click();
  await expect(region(page, "Mutes")).toContainText("Nothing is muted");
  await open(page, lab.url);
  await expect(region(page, "Root causes").getByRole("article").first()).toBeVisible();
  await expect(page.locator("#maintenance")).toHaveCount(0);
});

test("a team's figures fit the screen and lead to their lists, which download as CSV", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  await lab.run(plugin);
  await lab.register({ id: "ledger", plugin: "disk", namespace: "billing" });
  await lab.register({ id: "=1+1", plugin: "disk", namespace: "billing" });
  await lab.register({ id: "other", plugin: "disk" });
  await lab.addHostVolumes({ name: "invoices", node: "n1", dynamic: true, namespace: "billing" });
  await lab.csiwatch();
  await page.setViewportSize({ width: 1366, height: 768 });
  await open(page, `${lab.url}/namespaces`);
  const billing = row(page, "Namespaces", "billing");
  await billing.getByRole("link", { name: "+ 1 host" }).click();
  await expect(row(page, "Host volumes", "invoices")).toBeVisible();

  await open(page, `${lab.url}/namespaces`);
  const table = page.getByRole("group", { name: "Namespaces" });
  expect(await table.evaluate((it) => it.scrollWidth - it.clientWidth)).toBe(0);
  await billing.getByRole("link", { name: "2", exact: true }).first().click();
  await expect(page.getByRole("table", { name: "Volumes" }).getByRole("row")).toHaveCount(3);
  const download = page.waitForEvent("download");
  await page.getByRole("link", { name: /CSV/ }).click();
  const lines = (await readFile(await (await download).path(), "utf8")).trim().split("\r\n");
  expect(lines).toHaveLength(3);
  expect(lines.join("\n")).toContain("'=1+1");
});
