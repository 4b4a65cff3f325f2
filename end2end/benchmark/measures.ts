// Prints figures, and judges none: docs/performance.md has them beside their targets.

import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { test as base, expect, type Page } from "@playwright/test";
import { open } from "../support/fixtures";
import { type Allocation, Lab, PROBE_SECRET } from "../support/lab";
import { STATISTICS_CALLS } from "./cluster";
import { report, test } from "./fixture";
import {
  cpuPoints,
  median,
  megabytes,
  milliseconds,
  openPages,
  percentile,
  serverTime,
  stalledPages,
  times,
  type Visit,
  visit,
} from "./instruments";
import { Host, Probes, SECRET } from "./probes";

const WINDOW_SECONDS = 120;
const SOAK_MINUTES = 20;
const VISITS = 15;

test("navigation", async ({ browser, cluster }) => {
  await cluster.watch("direct");
  const rows = cluster.holders.slice(0, 50).map((alloc) => `<tr><td>${alloc.Name}<td>${alloc.ID}<td>${alloc.NodeName}`);
  const table = `<!doctype html><title>Volumes</title><table><tbody>${rows.join("")}</table>`;
  const server = createServer((_, reply) => reply.writeHead(200, { "content-type": "text/html" }).end(table));
  await new Promise<void>((listening) => server.listen(0, "127.0.0.1", listening));
  const site = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const pages: [string, string, string, number][] = [
    ["static page", site, "tbody tr", VISITS],
    // No way of drawing the other rows later could beat this.
    ["csiwatch with one row", `${cluster.url}/volumes?per_page=1`, "tbody tr", VISITS],
    ["csiwatch", `${cluster.url}/volumes`, "tbody tr", VISITS],
    ["Nomad's UI", `${(await cluster.gauges()).nomadUrl}/ui/storage`, 'tbody a[href*="/volumes/csi/"]', 5],
  ];
  // In turns, so that a slow minute of the machine's falls on all of them.
  const all: (Visit & { name: string })[] = [];
  for (let turn = 0; turn < VISITS; turn++) {
    for (const [name, url, selector, runs] of pages) {
      if (turn < runs) all.push({ name, ...(await visit(browser, url, selector)) });
    }
  }
  for (const [name] of pages) {
    const visits = all.filter((it) => it.name === name);
    report(`first volume row painted, ${name}`, median(visits.map((it) => it.paintedMs)), "ms");
    report(`bytes for that view, ${name}`, median(visits.map((it) => it.bytes)) / 1000, "KB");
  }
  server.close();
});

test("lists", async ({ cluster }) => {
  await cluster.watch("direct");
  await sleep(3_000);
  const lists = ["plugins", "volumes", "jobs", "allocations", "nodes", "findings", "audit"];
  for (const list of [...lists, "volumes?q=db-0", "volumes?health=healthy"]) {
    for (const path of [`/${list}`, `/api/v1/${list}`]) {
      report(`server time, ${path}`, await serverTime(cluster.url + path, 301), "ms");
    }
  }
});

test("start", async ({ cluster }) => {
  const { nomadUrl } = await cluster.gauges();
  const check = (): Promise<unknown> =>
    promisify(execFile)(`${process.env.LAB_CSIWATCH}`, ["check"], { env: { NOMAD_ADDR: nomadUrl } });
  const runs = await times(5, async (): Promise<number[]> => {
    const start = await milliseconds(() => cluster.watch("direct"));
    await cluster.send("killCsiwatch");
    return [await milliseconds(() => cluster.readPlainly()), start, await milliseconds(check)];
  });
  for (const [index, name] of ["one plain read", "start to complete view", "check"].entries()) {
    report(name, median(runs.map((run) => run[index] ?? Number.NaN)), "ms");
  }
});

test("derive", async ({ cluster }) => {
  await cluster.watch("direct");
  const total = (part: string): Promise<number> => cluster.metric(`csiwatch_derive_seconds_${part}`);
  const samples = await times(21, async (): Promise<number> => {
    const [sum, count] = [await total("sum"), await total("count")];
    await cluster.churn(0.1);
    await sleep(1_000);
    return ((await total("sum")) - sum) / ((await total("count")) - count);
  });
  report("time to derive the report", 1000 * median(samples), "ms");
});

for (const load of ["idle", "busy"]) {
  test(`cpu, ${load}`, async ({ cluster }) => {
    const { nomadPid } = await cluster.gauges();
    const wait = (): Promise<void> => (load === "idle" ? sleep(WINDOW_SECONDS * 1000) : cluster.churn(WINDOW_SECONDS));
    await cluster.watch("direct");
    await sleep(5_000);
    report(`Nomad's CPU, ${load}, watched`, await cpuPoints(nomadPid, wait), "points");
    await cluster.send("killCsiwatch");
    report(`Nomad's CPU, ${load}, alone`, await cpuPoints(nomadPid, wait), "points");
  });
}

test("calls", async ({ cluster }) => {
  await cluster.watch("proxied");
  await sleep(15_000);
  report("idle calls to Nomad, no page open", await cluster.idleCalls(WINDOW_SECONDS), "a second");
  const close = openPages(cluster.url, 200);
  report("idle calls to Nomad, 200 pages open", await cluster.idleCalls(WINDOW_SECONDS), "a second");
  close();
  report("most connections to Nomad", (await cluster.gauges()).mostConnections, "");
});

test("probes", async ({ cluster }) => {
  await cluster.watch("direct", "--probe-secret", SECRET);
  const [{ pid }, wait] = [await cluster.gauges(), (): Promise<void> => sleep(WINDOW_SECONDS * 500)];
  const counted = async (start: string): Promise<[number, number]> => {
    const before = await cluster.metric(start);
    return [await cpuPoints(pid, wait), (await cluster.metric(start)) - before];
  };
  const [alone, calls] = await counted(STATISTICS_CALLS);
  report("the dashboard's CPU, no probe", alone, "points");
  report("calls for statistics", calls / (WINDOW_SECONDS / 2), "a second");
  const probes = new Probes(cluster.url, cluster.holders);
  await sleep(20_000);
  expect(await cluster.metric("csiwatch_volumes_unverified")).toBe(0);
  const [probed, derivations] = await counted("csiwatch_derive_seconds_count");
  report("the dashboard's CPU, a probe on each node", probed, "points");
  report("derivations meanwhile, with every figure changing", derivations, "a minute");
  report("the dashboard's memory meanwhile", megabytes(pid, "VmRSS"), "MB");
  probes.stop();
});

test("stray mounts", async ({ cluster }) => {
  await cluster.watch("direct", "--probe-secret", SECRET, "--grace", "0");
  for (const [position, count] of [500, 4_000].entries()) {
    const node = `${cluster.holders.at(-position)?.NodeID}`;
    // Each has a staging mount and an allocation's.
    const strays = Array.from({ length: count / 2 }, (_, index) => ({
      ID: randomUUID(),
      Name: `stray-${index}`,
      NodeID: node,
    }));
    const probes = new Probes(cluster.url, strays as Allocation[]);
    await sleep(20_000);
    const load = async (): Promise<string> => (await fetch(`${cluster.url}/nodes/${node}`)).text();
    expect(await load()).toContain(`of ${count}`);
    report(`a node's page with ${count} stray mounts`, median(await times(9, () => milliseconds(load))), "ms");
    probes.stop();
  }
});

test("one probe", async ({ cluster }) => {
  test.skip(process.getuid?.() !== 0, "It mounts, which needs root.");
  await cluster.watch("direct", "--probe-secret", SECRET);
  const host = new Host(`${cluster.holders[0]?.NodeID}`, 100, 2_000);
  const pid = host.probe(cluster.url);
  await sleep(15_000);
  report(
    "a probe's CPU, 100 mounts and 2,000 processes",
    await cpuPoints(pid, () => sleep(WINDOW_SECONDS * 500)),
    "points",
  );
  report("its own memory", megabytes(pid, "RssAnon"), "MB");
  report("with the mapped binary", megabytes(pid, "VmRSS"), "MB");
  report("its reports that were accepted", await cluster.metric('csiwatch_probe_reports_total{outcome="accepted"'), "");
  host.close();
});

test("a month of use", async ({ cluster }) => {
  await cluster.watch("direct", "--probe-secret", SECRET);
  const probes = new Probes(cluster.url, cluster.holders);
  await sleep(15_000);
  probes.stop();
  const { pid, dataDir } = await cluster.gauges();
  process.kill(pid, "SIGTERM");
  await sleep(3_000);
  // A series has at most 200 samples, as a test of the domain shows.
  const series = JSON.stringify(
    Array.from({ length: 200 }, (_, age) => [29_900_000 + age, 123_456_790_000 + age, 0.12345679]),
  );
  // And one of I/O at most 70.
  const minute = Math.floor(Date.now() / 60_000);
  const day = Array.from({ length: 70 }, (_, age) => [
    minute - 20 * (70 - age),
    1_200.5,
    [4_123_456.5, 2_123_456.5, 101.25, 51.125, 0.2123456],
  ]);
  const sql = `UPDATE latest SET entry = json_set(entry, '$.series',
    json(iif(topic = 'io', '${JSON.stringify(day)}', '${series}'))) WHERE topic IN ('gauge', 'io')`;
  const script = `import sqlite3, sys; it = sqlite3.connect(sys.argv[1]); print(it.execute(sys.argv[2]).rowcount); it.commit()`;
  const filled = await promisify(execFile)("python3", ["-c", script, `${dataDir}/csiwatch.db`, sql]);
  report("volumes with a full history", Number(filled.stdout) / 2, "");
  report("the whole database", statSync(`${dataDir}/csiwatch.db`).size / 1e6, "MB");
});

base("a broken mount", async ({ page }) => {
  base.skip(process.getuid?.() !== 0 || base.info().project.name !== "small", "It needs root, and one size will do.");
  const lab = new Lab("1.11.3");
  await lab.start({ clients: ["n1"] });
  await lab.csiwatch("--grace", "0", "--probe-secret", PROBE_SECRET);
  await lab.run({ id: "disk-nodes", plugin: "disk", role: "node", node_only: true, mounts: "fuse" });
  await lab.register({ id: "data", plugin: "disk" });
  await lab.run({ id: "db", volume: "data", writes: true });
  await lab.send("probe", "n1");
  await open(page, `${lab.url}/volumes/default/data`);
  const until = async (signal: string, words: string): Promise<number> => {
    const shown = page.waitForFunction(
      (text: string) => document.querySelector("#title")?.textContent?.includes(text),
      words,
    );
    return milliseconds(() => Promise.all([lab.send("signalFuse", ["n1", "data", signal]), shown]));
  };
  const samples = await times(10, async (turn): Promise<number> => {
    await until("CONT", "healthy");
    // It has just reported, so this covers its whole period.
    await sleep(turn * 500);
    return until("STOP", "down");
  });
  report("a mount that hangs, to the open page, the slowest of 10", Math.max(...samples), "ms");
  await until("CONT", "healthy");
  report("a mount that dies, to the open page, just after a report", await until("KILL", "down"), "ms");
  await lab.close();
});

test("latency", async ({ page, cluster }) => {
  await cluster.watch("direct");
  const release = stalledPages(cluster.url, 20);
  // The time includes the lab's own calls, and the 50 ms for which Nomad holds an update.
  const untilShown = async (tab: Page, alloc: Allocation, words: string): Promise<number> => {
    await sleep(500 + 1000 * Math.random());
    const shown = tab.waitForFunction(
      (text: string) => document.querySelector("main")?.textContent?.includes(text),
      words,
    );
    return milliseconds(() => Promise.all([cluster.send("fail", alloc), shown]));
  };
  const ofHolders = await times(30, async (): Promise<number> => {
    const holder = cluster.holders.pop() as Allocation;
    await open(page, `${cluster.url}/volumes/default/${encodeURIComponent(holder.Name.replace(".main", ""))}`);
    return untilShown(page, holder, "releasing");
  });
  report("a holder failing, to the open page, p95", percentile(ofHolders, 0.95), "ms");
  await open(page, `${cluster.url}/plugins`);
  const ofPlugins = await times(30, (failed) =>
    untilShown(page, cluster.instances.pop() as Allocation, `${cluster.nodes - failed - 1}/${cluster.nodes}`),
  );
  report("a plugin failing, to the open page, p95", percentile(ofPlugins, 0.95), "ms");
  release();
  await expect(page.getByRole("alert")).toHaveText("");
});

test("memory", async ({ cluster }) => {
  await cluster.watch("direct");
  const [{ pid }, close] = [await cluster.gauges(), openPages(cluster.url, 200)];
  for (let minute = 2; minute <= SOAK_MINUTES; minute += 2) {
    await cluster.churn(120, true);
    report(`resident memory, 200 pages, ${minute} min of churn`, megabytes(pid, "VmRSS"), "MB");
  }
  report("resident memory, at its highest", megabytes(pid, "VmHWM"), "MB");
  close();
});

test("bystanders", async ({ cluster }) => {
  for (const allocations of [0, 20_000]) {
    await cluster.send("bystanders", allocations);
    await cluster.watch("proxied");
    await sleep(15_000);
    report(`idle calls, ${allocations} allocations without CSI`, await cluster.idleCalls(WINDOW_SECONDS), "a second");
    report(
      `highest memory, ${allocations} allocations without CSI`,
      megabytes((await cluster.gauges()).pid, "VmHWM"),
      "MB",
    );
    await cluster.send("killCsiwatch");
  }
});

test("job check and namespaces", async ({ cluster }) => {
  await cluster.watch("direct");
  const volume = { Type: "csi", Source: "db-000[0]", AccessMode: "single-node-writer", AttachmentMode: "file-system" };
  const group = { Name: "app", Count: 1, Volumes: { data: volume }, Tasks: [{ Name: "app", Driver: "exec" }] };
  const job = JSON.stringify({ Job: { ID: "draft", Type: "service", Datacenters: ["*"], TaskGroups: [group] } });
  const check = async (): Promise<void> => {
    const request = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify({ job }) };
    const reply = await fetch(`${cluster.url}/api/v1/check/job`, request);
    // Another job writes to that volume.
    expect(await reply.json()).toMatchObject({ exit_code: 2 });
  };
  report("a job check through the dashboard", median(await times(11, () => milliseconds(check))), "ms");
  for (const page of ["volumes", "namespaces", "check-job"]) {
    report(`server time, /${page}`, await serverTime(`${cluster.url}/${page}`, 101), "ms");
  }
});
