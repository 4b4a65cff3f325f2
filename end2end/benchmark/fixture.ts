import { setTimeout as sleep } from "node:timers/promises";
import { test as base } from "@playwright/test";
import { Cluster } from "./cluster";

export const test = base.extend<object, { cluster: Cluster }>({
  cluster: [
    // biome-ignore lint/correctness/noEmptyPattern: Playwright reads a fixture's dependencies from this pattern.
    async ({}, use, info): Promise<void> => {
      const cluster = new Cluster("1.11.3");
      await cluster.fill(info.project.metadata.nodes, info.project.metadata.acl);
      // Nomad's reaper goes through the volumes for a while after the last claim.
      await sleep(15_000);
      await use(cluster);
      await cluster.close();
    },
    { scope: "worker", timeout: 900_000 },
  ],
});

export function report(measure: string, value: number, unit: string): void {
  console.log(`${test.info().project.name.padEnd(7)}${measure.padEnd(72)}${Number(value.toPrecision(3))} ${unit}`);
}
