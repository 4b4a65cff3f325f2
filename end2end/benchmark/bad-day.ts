// The cluster is broken, far away or old. Like measures.ts, this prints figures and judges none.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { type Browser, expect } from "@playwright/test";
import { open } from "../support/fixtures";
import type { Allocation } from "../support/lab";
import { type Cluster, RIGHTS } from "./cluster";
import { report, test } from "./fixture";
import {
  download,
  median,
  megabytes,
  milliseconds,
  openPages,
  percentile,
  serverTime,
  timeApart,
  times,
  visit,
} from "./instruments";
import { checkFrom, scaling, withSnapshot } from "./snapshots";

const LOAD_SECONDS = 40;
const FLAPS = 28;
const NODES_DOWN = 100;

async function post(url: string, body: object): Promise<{ id: string; confirm: string }> {
  const reply = await fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json" },
    body: JSON.stringify(body),
  });
  expect(reply.ok).toBe(true);
  return (await reply.json()) as { id: string; confirm: string };
}

/** Each kind of page, about the first node and what is on it, and the page of the first finding of each code. */
async function pages(cluster: Cluster, state: string): Promise<void> {
  const holder = cluster.holders.find((alloc) => alloc.NodeName === "node-000") as Allocation;
  const volume = holder.Name.replace(".main", "");
  const plan = await post(`${cluster.url}/api/v1/plans`, { action: "force-deregister-volume", id: volume });
  const paths = [
    "/volumes",
    "/namespaces",
    "/",
    "/findings",
    "/plugins",
    "/jobs",
    "/allocations",
    "/nodes",
    "/plugins/disk",
    "/search?q=db",
  ];
  paths.push(
    "/jobs/default/disk-nodes",
    `/jobs/default/${holder.JobID}`,
    `/nodes/${holder.NodeID}`,
    `/allocations/${holder.ID}`,
  );
  paths.push(
    `/volumes/default/${encodeURIComponent(volume)}`,
    "/history/plugins/disk",
    `/plans/${plan.id}`,
    "/status",
    "/metrics",
  );
  for (const code of [
    "node-down",
    "node-plugin-down",
    "claim-stale",
    "volume-without-plugin",
    "consumer-without-plugin",
  ]) {
    const found = (await (await fetch(`${cluster.url}/api/v1/findings?q=${code}:&per_page=1`)).json()) as {
      items: { id: string }[];
    };
    paths.push(...found.items.map((it) => `/findings/${encodeURIComponent(it.id)}`));
  }
  for (const path of paths) {
    const kilobytes = Math.round((await download(cluster.url + path, "identity")) / 1000);
    report(`${state}: ${path.slice(0, 40)}, ${kilobytes} KB`, await serverTime(cluster.url + path, 51), "ms");
  }
}

async function besideNomadsUi(browser: Browser, cluster: Cluster, state: string): Promise<void> {
  const { nomadUrl } = await cluster.gauges();
  const visits = [
    ["first volume row, csiwatch", `${cluster.url}/volumes`, "tbody tr"],
    ["first volume row, Nomad's UI", `${nomadUrl}/ui/storage`, 'tbody a[href*="/volumes/csi/"]'],
    ["the plugin's first instance, csiwatch", `${cluster.url}/plugins/disk`, 'tbody a[href*="/allocations/"]'],
    [
      "the plugin's first instance, Nomad's UI",
      `${nomadUrl}/ui/storage/plugins/disk`,
      'tbody a[href*="/allocations/"]',
    ],
  ] as const;
  for (const [name, url, selector] of visits) {
    const visits = await times(3, () => visit(browser, url, selector));
    report(`${state}: ${name}`, median(visits.map((it) => it.paintedMs)), "ms");
  }
}

async function setPluginHealth(cluster: Cluster, isHealthy: boolean): Promise<void> {
  await cluster.send("setPluginHealth", isHealthy);
  await cluster.until(({ volumes }) => (isHealthy ? volumes.healthy : volumes.down) === volumes.total);
}

test("healthy, to compare", async ({ browser, cluster }) => {
  await cluster.watch("direct", "--grace", "0");
  await sleep(3_000);
  await pages(cluster, "healthy");
  await besideNomadsUi(browser, cluster, "healthy");
  await scaling(cluster.url, "healthy");
});

test("far from Nomad", async ({ cluster }) => {
  await cluster.send("killCsiwatch");
  await cluster.proxy({ call: "^GET (?:/v1/[^e]|/v1/eval)", effect: { delay: 100 } });
  const began = performance.now();
  await cluster.csiwatch();
  await cluster.until((it) => it.plugins.healthy === 1 && it.nodes.total === cluster.nodes);
  report("100 ms from Nomad: plugins and nodes", performance.now() - began, "ms");
  await cluster.until((it) => !it.stale);
  report("100 ms from Nomad: the whole view", (performance.now() - began) / 1000, "s");
  await cluster.send("killCsiwatch");
  const check = spawn(`${process.env.LAB_CSIWATCH}`, ["check"], { env: { NOMAD_ADDR: cluster.nomadUrl } });
  report("100 ms from Nomad: the first words of check", await milliseconds(() => once(check.stderr, "data")), "ms");
  check.kill();
  await cluster.proxy();
});

test("a year of history", async ({ cluster }) => {
  await cluster.watch("direct", "--retention", "1y");
  await cluster.makeIneligible("node-000");
  const plan = await post(`${cluster.url}/api/v1/plans`, { action: "enable-node", id: "node-000" });
  await post(`${cluster.url}/api/v1/plans/${plan.id}/apply`, { confirm: plan.confirm });
  await sleep(5_000);
  const script = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())";
  for (const [name, entries, days] of [
    ["new, with one page of entries", 50, 0],
    ["a year old", 100_000, 365],
  ] as const) {
    const { dataDir } = await cluster.gauges();
    await cluster.send("killCsiwatch");
    const sql = readFileSync(`${import.meta.dirname}/year.sql`, "utf8");
    const input = `BEGIN; CREATE TEMP TABLE wanted AS SELECT ${entries} AS entries, ${days} AS days; ${sql} COMMIT;`;
    execFileSync("python3", ["-c", script, `${dataDir}/csiwatch.db`], { input });
    await cluster.send("restartCsiwatch");
    await cluster.until((it) => it.stale === false);
    await sleep(3_000);
    for (const path of ["/audit", "/metrics", "/status", "/plugins/disk", "/audit?q=absent"]) {
      report(`${name}: ${path}`, await serverTime(cluster.url + path, path.includes("?") ? 5 : 201), "ms");
    }
    report(`${name}: highest memory`, megabytes((await cluster.gauges()).pid, "VmHWM"), "MB");
  }
});

test("a plugin flaps", async ({ cluster }) => {
  await cluster.watch("direct", "--grace", "0");
  const { dataDir } = await cluster.gauges();
  const size = (): number =>
    ["", "-wal"].reduce((sum, it) => sum + statSync(`${dataDir}/csiwatch.db${it}`).size, 0) / 1e6;
  await sleep(3_000);
  report("the database with its log, before any flap", size(), "MB");
  for (let turn = 0; turn < 2 * FLAPS; turn++) {
    await setPluginHealth(cluster, turn % 2 === 1);
    // The history is written once a second.
    await sleep(1_200);
  }
  report(`after ${FLAPS} flaps`, size(), "MB");
  const snapshot = await (await fetch(`${cluster.url}/api/v1/snapshot`)).text();
  await withSnapshot(snapshot, checkFrom);
  report("its snapshot, which opens", snapshot.length / 1e6, "MB");
});

test("a plugin is down", async ({ browser, cluster }) => {
  await cluster.watch("direct", "--grace", "0");
  const { pid } = await cluster.gauges();
  await setPluginHealth(cluster, false);
  await sleep(3_000);
  report("plugin down: highest memory", megabytes(pid, "VmHWM"), "MB");
  await pages(cluster, "plugin down");
  for (const path of ["/api/v1/plugins/disk", "/api/v1/plugins/disk?limit=20"]) {
    report(`plugin down: ${path}`, (await download(cluster.url + path, "identity")) / 1e6, "MB");
  }
  const close = openPages(cluster.url, 200);
  await cluster.churn(LOAD_SECONDS, false, 2);
  close();
  report("plugin down: highest memory, after those and 200 tabs", megabytes(pid, "VmHWM"), "MB");
  await besideNomadsUi(browser, cluster, "plugin down");
  await scaling(cluster.url, "plugin down");
  await setPluginHealth(cluster, true);
});

test("nodes are down", async ({ browser, page, cluster }) => {
  await cluster.watch("direct", "--grace", "0");
  const down = Array.from({ length: NODES_DOWN }, (_, number) => `node-${`${number}`.padStart(3, "0")}`);
  for (const node of down) await cluster.send("setNodeStatus", [node, "down"]);
  await cluster.until((it) => it.volumes.down === NODES_DOWN * 10);
  await sleep(5_000);
  await pages(cluster, "nodes down");
  cluster.holders = cluster.holders.filter((alloc) => !down.includes(alloc.NodeName));

  const [close, watched] = [openPages(cluster.url, 200), cluster.holders.splice(-20)];
  const samples = { "/healthz": [] as number[], "/status": [] as number[] };
  let [isLoaded, staleLooks] = [true, 0];
  const keep = async (work: () => Promise<unknown>): Promise<void> => {
    while (isLoaded) await work();
  };
  const load = [
    keep(() => cluster.churn(5, false, 2)),
    keep(async () => {
      for (const [path, all] of Object.entries(samples)) all.push(await timeApart(cluster.url + path));
      staleLooks += Number((await cluster.summary()).stale);
      await sleep(100);
    }),
  ];
  const delays = await times(watched.length, async (turn): Promise<number> => {
    await open(page, `${cluster.url}/allocations/${watched[turn]?.ID}`);
    await sleep(1_000 + 1_000 * Math.random());
    const shown = page.waitForFunction(() => document.querySelector("main")?.textContent?.includes("Signaling"));
    return milliseconds(() => Promise.all([cluster.send("signal", watched[turn]), shown]));
  });
  isLoaded = false;
  await Promise.all(load);
  close();
  for (const [path, all] of Object.entries(samples))
    report(`nodes down, 200 tabs: ${path}, p99 of ${all.length}`, percentile(all, 0.99), "ms");
  report("nodes down, 200 tabs: looks that found it stale", staleLooks, "");
  report("nodes down, 200 tabs: a change, to the open page, p95", percentile(delays, 0.95), "ms");
  await page.close();
  await besideNomadsUi(browser, cluster, "nodes down");
  await scaling(cluster.url, "nodes down");

  await cluster.register({ id: "wakes-the-reaper", plugin: "disk" });
  await cluster.until((it) => it.volumes.down === 0);
  await scaling(cluster.url, "their claims freed");
});

test("ten tokens", async ({ cluster }) => {
  await cluster.watch("direct", "--grace", "0");
  const { plugins, nodes, jobs, volumes, both } = RIGHTS;
  const rights = [
    [plugins, nodes, both],
    [plugins, both],
    [nodes, both],
    [both],
    [plugins, nodes, jobs],
    [plugins, nodes, volumes],
    [plugins, volumes],
    [jobs],
    [volumes],
    [plugins, nodes],
  ];
  const tokens = await times(rights.length, (turn) => cluster.send<string>("tokenWith", rights[turn]?.join("\n")));
  await cluster.send("crashPlugin");
  await cluster.until((it) => it.findings.critical > cluster.nodes * 20);
  const close = openPages(cluster.url, 50, tokens);
  await cluster.churn(LOAD_SECONDS, false, 2);
  close();
  report(
    "plugin down: highest memory, ten tokens of different rights",
    megabytes((await cluster.gauges()).pid, "VmHWM"),
    "MB",
  );
});
