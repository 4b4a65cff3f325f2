// Takes the README's picture. `end2end/screenshot` runs this.

import { open, test } from "../support/fixtures";

test.use({ viewport: { width: 1366, height: 768 }, deviceScaleFactor: 1.5 });

test("the demo's overview", async ({ page, lab }) => {
  await lab.csiwatch("demo");
  await open(page, lab.url);
  await page.screenshot({ path: "../docs/overview.png" });
});
