import { test as base, expect, type Locator, type Page } from "@playwright/test";
import { Lab } from "./lab";

export const test = base.extend<{ lab: Lab }, { incidents: Lab }>({
  // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's dependencies from this pattern.
  lab: async ({}, use, info): Promise<void> => {
    const lab = new Lab(info.project.metadata.nomad);
    await use(lab);
    await lab.close();
  },

  /** The five incidents, staged once for tests that only look. */
  incidents: [
    // biome-ignore lint/correctness/noEmptyPattern: as above.
    async ({}, use, info): Promise<void> => {
      const lab = new Lab(info.project.metadata.nomad);
      await lab.start({ keepsDeadClaims: true });
      await lab.csiwatch("--grace", "1s");
      await lab.send("incidents");
      const findings = async (): Promise<string> => (await fetch(`${lab.url}/api/v1/findings`)).text();
      await expect.poll(findings).toMatch(/claim-orphaned:default:pg-data[\s\S]*placement-blocked:default:postgres/);
      const incidents = async (): Promise<string> => (await fetch(`${lab.url}/api/v1/incidents`)).text();
      await expect.poll(incidents).toContain(":pg-data");
      await use(lab);
      await lab.close();
    },
    { scope: "worker", timeout: 120_000 },
  ],
});

export { expect };

/** Opens a page and waits for its islands. */
export async function open(page: Page, url: string): Promise<void> {
  await page.goto(url);
  await expect(page.locator("html[data-hydrated]")).toBeAttached();
}

/** The row of a table that has a cell or a link of exactly that name. */
export function row(page: Page, table: string, name: string): Locator {
  const rows = page.getByRole("table", { name: table, exact: true }).getByRole("row");
  return rows.filter({ has: page.getByText(name, { exact: true }) });
}

export function region(page: Page, name: string): Locator {
  return page.getByRole("region", { name, exact: true });
}

/** A plugin on the overview's map. */
export function onMap(page: Page, plugin: string): Locator {
  const plugins = region(page, "Plugins on nodes").getByRole("listitem");
  return plugins.filter({ has: page.getByText(plugin, { exact: true }) });
}

/** The button of one of the page's own actions. This opens any menu that hides it. */
export async function action(page: Page, verb: string): Promise<Locator> {
  const actions = region(page, "Actions");
  await expect(actions).toBeVisible();
  for (const closed of await actions.locator("details:not([open]) > summary").all()) await closed.click();
  return actions.getByRole("button", { name: verb, exact: true });
}

/** Clicks one of the page's own actions, which opens its plan. */
export async function act(page: Page, verb: string): Promise<void> {
  await (await action(page, verb)).click();
}

/** Ticks every acknowledgement, types the name, and applies the plan in the open dialog. */
export async function confirm(page: Page, name: string): Promise<Locator> {
  const dialog = page.getByRole("dialog");
  const typed = dialog.getByRole("textbox", { name: `Type ${name} to confirm` });
  await typed.fill(name);
  for (const box of await dialog.getByRole("checkbox").all()) await box.check();
  await typed.press("Enter");
  return dialog.getByRole("status");
}

/**
 * Waits until an action's status has these words. Synthetic nodes do nothing by themselves, so meanwhile
 * `playClients` has them start and stop what Nomad asks of them.
 */
export async function awaitStatus(
  status: Locator,
  words: string | RegExp,
  playClients: () => Promise<void>,
): Promise<void> {
  await expect(async () => {
    await playClients();
    await expect(status).toContainText(words, { timeout: 500 });
  }).toPass({ timeout: 120_000, intervals: [250] });
}
