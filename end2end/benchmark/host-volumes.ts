// What ten host volumes on each node add. Half are dynamic, and some are in use.

import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@playwright/test";
import type { Cluster } from "./cluster";
import { report, test } from "./fixture";
import { megabytes, serverTime } from "./instruments";

/** A whole period of the slowest thing that an idle csiwatch repeats. */
const WINDOW_SECONDS = 60;
const TURNS = 101;

interface Cost {
  calls: number;
  resident: number;
  highest: number;
}

async function costAtRest(cluster: Cluster): Promise<Cost> {
  await cluster.watch("proxied");
  await sleep(10_000);
  const calls = await cluster.idleCalls(WINDOW_SECONDS);
  const { pid } = await cluster.gauges();
  return { calls, resident: megabytes(pid, "VmRSS"), highest: megabytes(pid, "VmHWM") };
}

test("host volumes", async ({ cluster }) => {
  const without = await costAtRest(cluster);
  await cluster.send("killCsiwatch");
  await cluster.send("fillHostVolumes", cluster.nodes);
  const withThem = await costAtRest(cluster);

  const reply = await fetch(`${cluster.url}/api/v1/host-volumes?q=node-000-cache-0`);
  const [inUse] = ((await reply.json()) as { items: { id: string; jobs: unknown[] }[] }).items;
  expect(inUse?.jobs).toHaveLength(1);
  const healthy = await fetch(`${cluster.url}/api/v1/host-volumes?health=healthy`);
  expect(await healthy.json()).toMatchObject({ total: cluster.nodes * 10 });

  const added = `${cluster.nodes * 10} host volumes`;
  report("resident memory, no host volume", without.resident, "MB");
  report(`resident memory that ${added} add`, withThem.resident - without.resident, "MB");
  report(`highest memory that ${added} add`, withThem.highest - without.highest, "MB");
  report("idle calls, no host volume", without.calls, "a second");
  report(`idle calls that ${added} add`, withThem.calls - without.calls, "a second");
  const pages = [
    "volumes",
    "host-volumes",
    "volumes?q=db-0",
    "host-volumes?q=node-0",
    `volumes/default/${encodeURIComponent("db-000[0]")}`,
    `host-volumes/${inUse?.id}`,
  ];
  for (const prefix of ["/", "/api/v1/"]) {
    for (const page of pages) {
      report(`server time, ${prefix}${page}`, await serverTime(cluster.url + prefix + page, TURNS), "ms");
    }
  }
});
