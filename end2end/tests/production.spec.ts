// csiwatch as it is deployed: with ACLs, behind nginx, and through an upgrade.

import { spawn } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import AxeBuilder from "@axe-core/playwright";
import { act, confirm, expect, onMap, open, row, test } from "../support/fixtures";

const plugin = { id: "nfs-nodes", plugin: "nfs", role: "node" };

async function freePort() {
  const server = createServer();
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  const { port } = server.address();
  await new Promise((closed) => server.close(closed));
  return port;
}

test("the start-up link signs in once, and a viewer signs in with their own token", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"], acl: true });
  const [instance] = await lab.run(plugin);
  await lab.csiwatch();
  const link = (await lab.send("csiwatchLog")).match(/http:\S+code=\w+/)[0];
  await page.goto(link);
  await expect(onMap(page, "nfs")).toContainText("healthy");

  await page.getByRole("button", { name: "Sign out" }).click();
  await page.goto(link);
  await expect(page.getByRole("main")).toContainText("That link works only once");
  await open(page, `${lab.url}/plugins`);
  expect((await new AxeBuilder({ page }).analyze()).violations).toEqual([]);
  await page.getByLabel("Nomad token").fill("00000000-0000-0000-0000-000000000001");
  await page.getByRole("button", { name: "Sign in" }).click();
  await expect(page.getByRole("main")).toContainText("Nomad does not accept that token");
  await page.getByLabel("Nomad token").fill(await lab.send("tokenWith", 'plugin { policy = "read" }'));
  await page.getByRole("button", { name: "Sign in" }).click();
  await expect(page).toHaveURL(`${lab.url}/plugins`);
  await expect(row(page, "Plugins", "nfs")).not.toContainText("nfs-nodes");

  // The sign-in, and the open page, outlive a restart.
  await lab.send("restartCsiwatch");
  await lab.send("fail", instance);
  await expect(row(page, "Plugins", "nfs")).toContainText("down");
});

test("behind nginx under a base path, pages link, update and act", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  const [instance] = await lab.run(plugin);
  await lab.register({ id: "data", plugin: "nfs" });
  const [port, folder] = [await freePort(), mkdtempSync(`${tmpdir()}/nginx-`)];
  const site = `http://localhost:${port}/ops/csi`;
  await lab.csiwatch("--public-url", site, "--allow-actions", "--grace", "1s");
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((kind) => `${kind}_temp_path ${folder};`);
  writeFileSync(
    `${folder}/nginx.conf`,
    `daemon off; master_process off; pid ${folder}/pid; events {}
     http { access_log off; ${temporary.join(" ")}
       server { listen 127.0.0.1:${port}; location /ops/csi/ { proxy_pass ${lab.url}; proxy_set_header Host $host; } } }`,
  );
  const nginx = spawn(process.env.NGINX_PROGRAM ?? "nginx", ["-e", "stderr", "-c", `${folder}/nginx.conf`], {
    stdio: "inherit",
  });
  try {
    await expect(() => open(page, `${site}/`)).toPass({ timeout: 30_000 });
    await lab.send("fail", instance);
    await expect(page.getByRole("article", { name: "node-plugin-down" })).toBeVisible();
    await page.getByRole("link", { name: /^Volumes/ }).click();
    await page.getByRole("link", { name: "data", exact: true }).click();
    await act(page, "Force-deregister");
    await expect(await confirm(page, "data")).toContainText("succeeded");
    const lists = [
      "findings",
      "plugins",
      "volumes",
      "jobs",
      "allocations",
      "nodes",
      "audit",
      "incidents",
      "alerts",
      "embed",
      "search?q=nfs",
    ];
    for (const path of [
      "",
      ...lists,
      "plugins/nfs",
      "history/plugins/nfs",
      "findings/node-plugin-down:nfs",
      "volumes/default/data",
      "jobs/default/nfs-nodes",
      "nowhere",
      page.url(),
    ]) {
      await page.goto(new URL(path, `${site}/`).href);
      const outside = ["href", "action", "src"].map((name) => `[${name}^="/"]:not([${name}^="/ops/csi/"])`).join(",");
      await expect(page.locator(outside), path).toHaveCount(0);
    }
  } finally {
    nginx.kill();
    rmSync(folder, { recursive: true });
  }
});

test("an open page reloads itself when csiwatch is upgraded", async ({ page, lab }) => {
  await lab.start({ nodes: ["n1"] });
  const [instance] = await lab.run(plugin);
  await lab.csiwatch();
  await open(page, `${lab.url}/plugins`);
  // As if this page had come from another build.
  await page.locator("#page").evaluate((element) => element.setAttribute("data-assets", "older"));
  const reloaded = page.waitForEvent("load");
  await lab.send("fail", instance);
  await reloaded;
  await expect(row(page, "Plugins", "nfs")).toContainText("down");
});
