// Follows docs/walkthrough.md on the practice cluster, and takes its pictures. `end2end/screenshot` runs this.

import type { Locator } from "@playwright/test";
import { confirm, expect, open, region, test } from "../support/fixtures";
import type { Lab } from "../support/lab";

// The window is tall enough that no dialog has to scroll.
test.use({ viewport: { width: 1280, height: 1400 } });

async function takePicture(part: Locator, name: string): Promise<void> {
  await part.screenshot({ path: `../docs/walkthrough/${name}.png`, animations: "disabled" });
}

/** Plays the cluster's clients, as `./demo practice` does, until the action reports this outcome. */
async function waitForOutcome(lab: Lab, status: Locator, outcome: RegExp): Promise<void> {
  await expect(async () => {
    await lab.send("tendIncidents");
    await expect(status).toContainText(outcome, { timeout: 500 });
  }).toPass({ timeout: 120_000, intervals: [250] });
}

test("the walkthrough's two repairs", async ({ page, lab }) => {
  await lab.start({ keepsDeadClaims: true });
  await lab.csiwatch("--grace", "5s");
  await lab.send("incidents");
  const dialog = page.getByRole("dialog");

  await test.step("release the claim on pg-data", async () => {
    await open(page, lab.url);
    const card = region(page, "Root causes").getByRole("article", { name: "claim-orphaned" });
    await expect(card).toContainText("1 job is blocked: postgres");
    await takePicture(card, "claim-card");

    await card.getByRole("button", { name: "Detach pg-data" }).click();
    await expect(dialog).toContainText("Type pg-data to confirm");
    await takePicture(dialog, "claim-plan");

    await waitForOutcome(lab, await confirm(page, "pg-data"), /succeeded.*postgres is running/);
  });

  await test.step("recover store-1 from its forced drain", async () => {
    await open(page, lab.url);
    const card = region(page, "Root causes").getByRole("article", { name: "drain-unsafe" });
    await expect(card).toContainText("1 allocation is stuck stopping");
    await takePicture(card, "drain-card");

    await card.getByRole("button", { name: "Enable store-1" }).click();
    await waitForOutcome(lab, await confirm(page, "store-1"), /succeeded.*Running again: search/);
    await takePicture(dialog, "drain-result");
  });
});
