// What must hold for every page: hydration, styles, accessibility, links and odd names.

import AxeBuilder from "@axe-core/playwright";
import { act, expect, open, region, row, test } from "../support/fixtures";

/** Every kind of page, with words that only a complete one has. */
async function everyPage(lab) {
  const first = async (list) => (await (await fetch(`${lab.url}/api/v1/${list}`)).json()).items[0].id;
  const body = JSON.stringify({ action: "detach-volume", id: "pg-data" });
  const made = await fetch(`${lab.url}/api/v1/plans`, {
    method: "POST",
    body,
    headers: { "content-type": "application/json" },
  });
  return [
    ["/", "no working storage"],
    ["/incidents", "pg-data is held by"],
    [`/incidents/${await first("incidents")}`, "What was found"],
    ["/alerts", "Nothing is muted"],
    ["/findings", "claim-orphaned"],
    ["/findings/claim-orphaned%3Adefault%3Apg-data", "What follows from it"],
    ["/plugins", "aws-efs"],
    ["/plugins/aws-ebs", "Controller instances"],
    ["/plugins/ceph-rbd", "modprobe rbd failed"],
    ["/volumes", "kafka[0]"],
    ["/volumes?q=nothing-like-this", "Nothing matches"],
    ["/volumes/default/pg-data", "has ended and was garbage-collected"],
    ["/volumes/billing/ledger", "is running"],
    ["/namespaces", "billing"],
    ["/jobs", "do-csi"],
    ["/check-job", "Nothing is submitted"],
    ["/jobs/default/postgres", "Why is this not running?"],
    ["/allocations", "ceph-nodes"],
    [`/allocations/${await first("allocations")}`, "Task events"],
    ["/nodes", "store-1"],
    [`/nodes/${await first("nodes")}`, "Drain completed by force"],
    ["/history/volumes/default/pg-data", "write claim was taken by"],
    ["/search?q=kafka", "kafka[1]"],
    ["/embed", "/badge/iscsi.svg"],
    ["/audit", "No actions yet"],
    ["/saved/volumes", "No volume has left Nomad"],
    ["/help/probe", "Deploying it"],
    ["/help/findings", "What the API cannot tell"],
    [`/plans/${(await made.json()).id}`, "Type pg-data to confirm"],
  ];
}

test("every page hydrates without an error, and loads nothing from elsewhere", async ({ page, incidents }) => {
  const problems = [];
  page.on("console", (message) => problems.push(`${page.url()}: ${message.text()}`));
  page.on("pageerror", (error) => problems.push(`${page.url()}: ${error}`));
  page.on("request", (request) => request.url().startsWith(incidents.url) || problems.push(request.url()));
  for (const [path, words] of await everyPage(incidents)) {
    await open(page, incidents.url + path);
    await expect(page.locator("body")).toContainText(words);
    expect(await page.content()).not.toContain("planted-cloud-token");
  }
  expect(problems).toEqual([]);
});

test("every class on every page has a rule", async ({ page, incidents }) => {
  for (const [path] of [...(await everyPage(incidents)), ["/status"], ["/nowhere"]]) {
    await page.goto(incidents.url + path);
    const unstyled = await page.evaluate(() => {
      const css = [...document.styleSheets]
        .flatMap((sheet) => [...sheet.cssRules].map((rule) => rule.cssText))
        .join("");
      const styled = new Set(css.match(/(?<=\.)(?:[\w-]|\\.)+/g));
      const classes = [...document.querySelectorAll("[class]")].flatMap((element) => [...element.classList]);
      return [...new Set(classes)].filter((name) => !styled.has(CSS.escape(name)));
    });
    expect(unstyled, path).toEqual([]);
  }
});

test("no page has an axe violation or scrolls sideways, in light, in dark or on a phone", async ({
  page,
  incidents,
}) => {
  // The markup is the same on each display, so the later ones run only the rules that colours or a layout can break.
  const displays = [
    { width: 1280, colorScheme: "light" },
    { width: 1280, colorScheme: "dark", rules: ["color-contrast", "link-in-text-block"] },
    {
      width: 360,
      colorScheme: "light",
      rules: ["scrollable-region-focusable", "link-name", "button-name", "empty-table-header"],
    },
  ];
  for (const [path] of [...(await everyPage(incidents)), ["/nowhere"], ["/status"]]) {
    await (path === "/status" ? page.goto(incidents.url + path) : open(page, incidents.url + path));
    // Stops the status page's refresh from interrupting the audit.
    await page.evaluate(() => window.stop());
    await page
      .locator("details:not(.menu)")
      .evaluateAll((all) => all.map((details) => details.setAttribute("open", "")));
    for (const { width, colorScheme, rules } of displays) {
      await Promise.all([page.setViewportSize({ width, height: 740 }), page.emulateMedia({ colorScheme })]);
      const axe = new AxeBuilder({ page }).setLegacyMode().options({ resultTypes: ["violations"] });
      const { violations } = await (rules ? axe.withRules(rules) : axe).analyze();
      const found = violations.map((it) => `${it.id}: ${it.nodes[0].html} ${it.nodes[0].failureSummary}`);
      const context = `${path}, ${colorScheme}, ${width} px`;
      expect.soft(found, context).toEqual([]);
      expect
        .soft(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth), context)
        .toBeLessThanOrEqual(0);
    }
  }
});

test.describe("without JavaScript", () => {
  test.use({ javaScriptEnabled: false });

  test("every page is complete", async ({ page, incidents }) => {
    for (const [path, words] of await everyPage(incidents)) {
      await page.goto(incidents.url + path);
      await expect(page.getByText(words).filter({ visible: true }).first(), path).toBeVisible();
    }
  });

  test("a list is searched, filtered, sorted and paged through its URL", async ({ page, incidents }) => {
    const names = page.getByRole("table").locator("tbody td:nth-child(2) .name");
    await page.goto(`${incidents.url}/volumes?per_page=2`);
    await expect(names).toHaveText(["pg-data", "search-index"]);
    await page.getByRole("searchbox").fill("kafka");
    await page.getByRole("combobox", { name: "Health" }).selectOption("healthy");
    await page.getByRole("button", { name: "Filter" }).click();
    await page.getByRole("link", { name: "Volume", exact: true }).click();
    await page.getByRole("link", { name: "Volume", exact: true }).click();
    await expect(names).toHaveText(["kafka[2]", "kafka[1]"]);
    await page.getByRole("link", { name: "Next" }).click();
    await expect(names).toHaveText(["kafka[0]"]);
    await expect(page).toHaveURL(/q=kafka&health=healthy&sort=-id&page=2&per_page=2$/);
  });
});

test("the overview leads from a root cause to its explanation, by keyboard", async ({ page, incidents }) => {
  await open(page, incidents.url);
  await page.keyboard.press("Tab");
  await expect(page.getByRole("link", { name: "Skip to content" })).toBeFocused();
  const first = region(page, "Root causes").getByRole("article").first();
  await expect(first).toContainText(/pg-data is still claimed.*1 job is blocked: postgres/);
  await expect(first.getByRole("button", { name: "Detach pg-data" })).toBeVisible();
  await first.getByRole("link", { name: "Details" }).press("Enter");
  await expect(page.getByRole("article")).toContainText(/What to do, safest first.*Force-deregister pg-data/);
  await page.getByRole("link", { name: "claim-orphaned", exact: true }).first().press("Enter");
  await expect(page.locator("h3:target")).toHaveText("claim-orphaned");
});

test("pages link to each other and to Nomad's UI", async ({ page, incidents }) => {
  await open(page, `${incidents.url}/volumes/billing/ledger`);
  const inNomad = page.getByRole("link", { name: "Open in Nomad" });
  await expect(inNomad).toHaveAttribute("href", `${incidents.nomadUrl}/ui/storage/volumes/csi/ledger@billing`);
  await page.getByRole("list", { name: "Chain" }).getByRole("link").nth(2).click();
  await expect(row(page, "Task events", "Started")).toBeVisible();
  await page.getByRole("link", { name: "billing/ledger" }).first().click();
  await expect(inNomad).toHaveAttribute("href", `${incidents.nomadUrl}/ui/jobs/ledger@billing`);
});

test("a node's page says whether it is safe to reboot", async ({ page, incidents }) => {
  const answer = region(page, "Safe to reboot?");
  await open(page, `${incidents.url}/nodes/${await incidents.send("nodeId", "store-1")}`);
  await expect(answer).toContainText(/No.*A volume is claimed here.*search-index is still claimed/);
  await open(page, `${incidents.url}/nodes/${await incidents.send("nodeId", "store-2")}`);
  await expect(answer).toContainText(/Yes, for now.*Mounts are not checked/);
});

test("the theme is chosen by a button, and the server remembers it", async ({ page, incidents }) => {
  await open(page, incidents.url);
  await page.getByRole("button", { name: "Theme: system" }).click();
  await page.getByRole("button", { name: "Theme: light" }).click();
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(13, 16, 23)");
  expect(await (await page.request.get(incidents.url)).text()).toContain('data-theme="dark"');
});

test("an unknown ID is a 404 page, and a bad parameter a clear 400", async ({ page, incidents }) => {
  for (const path of [
    "/plugins/x",
    "/volumes/default/x",
    "/volumes/billing/pg-data",
    "/jobs/default/x",
    "/allocations/x",
    "/nodes/x",
    "/x",
  ]) {
    expect((await page.goto(incidents.url + path)).status(), path).toBe(404);
    await expect(page.getByRole("heading", { level: 1 })).toHaveText("Not Found");
  }
  expect((await page.goto(`${incidents.url}/volumes?health=<b>ok`)).status()).toBe(400);
  await expect(page.getByRole("main")).toContainText('The parameter health cannot be "<b>ok". It takes one of down,');
});

test("odd IDs display and link as text", async ({ page, lab }) => {
  const volumes = [
    "db[0]",
    "with space",
    "a/b",
    "<script>alert(1)<\u2215script>",
    '"><img src=x>',
    "größe-数据",
    "50%25?x#y",
  ];
  const jobs = ["batch/periodic-1", "batch/allocations", "</title><b>", "<script>é[1]</script>"];
  await lab.start({ nodes: ["<b>n 1</b>"] });
  await lab.run({ id: "nfs-nodes", plugin: "nfs [é] <i>", role: "node" });
  for (const id of volumes) await lab.register({ id, plugin: "nfs [é] <i>", mode: "multi-node-multi-writer" });
  for (const id of jobs) await lab.run({ id, volume: "db[0]", mode: "multi-node-multi-writer" });
  await lab.csiwatch();
  for (const [list, ids] of Object.entries({ volumes, jobs, plugins: ["nfs [é] <i>"], nodes: ["<b>n 1</b>"] })) {
    for (const id of ids) {
      await open(page, `${lab.url}/${list}?q=${encodeURIComponent(id)}`);
      await page.getByRole("link", { name: id, exact: true }).first().click();
      await expect(page.getByRole("heading", { level: 1 })).toHaveText(id);
      await expect(page.locator("#title")).toContainText("healthy");
      await expect(page.locator("main :is(script, img, b, i)")).toHaveCount(0);
    }
  }
});

test("the demo is a recording of the five incidents, whose plans cannot be applied", async ({ page, lab }) => {
  await lab.csiwatch("demo");
  await open(page, lab.url);
  await expect(page.getByRole("main")).toContainText("This is a recording.");
  for (const code of [
    "plugin-never-healthy",
    "alloc-stuck-stopping",
    "drain-unsafe",
    "plugin-count-drift",
    "claim-orphaned",
  ]) {
    await expect(page.getByRole("article", { name: code })).toBeVisible();
  }
  await open(page, `${lab.url}/volumes/default/pg-data`);
  await act(page, "Detach");
  await expect(page.getByRole("dialog")).toContainText(
    /registering a placeholder volume.*can be viewed but not applied/,
  );
  await expect(page.getByRole("dialog").getByRole("textbox")).toHaveCount(0);
  const apply = `${page.url().replace("/plans/", "/api/v1/plans/")}/apply`;
  expect((await page.request.post(apply, { data: { confirm: "pg-data" } })).status()).toBe(403);
});
