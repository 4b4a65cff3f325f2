import { setTimeout as sleep } from "node:timers/promises";
import { expect } from "@playwright/test";
import { type Allocation, Lab } from "../support/lab";
import { download } from "./instruments";

export interface Gauges {
  calls: number;
  mostConnections: number;
  /** Without the proxy. */
  nomadUrl: string;
  nomadPid: number;
  pid: number;
  dataDir: string;
}

interface Summary {
  stale: boolean;
  plugins: { healthy: number };
  volumes: { total: number; unknown: number; healthy: number; down: number };
  nodes: { total: number };
  findings: { critical: number };
}

/** Rules by the right that they give. */
export const RIGHTS = {
  plugins: 'plugin { policy = "read" }',
  nodes: 'node { policy = "read" }',
  jobs: 'namespace "*" { capabilities = ["list-jobs", "read-job"] }',
  volumes: 'namespace "*" { capabilities = ["csi-list-volume", "csi-read-volume"] }',
  both: 'namespace "*" { policy = "read" }',
};
const READS_ALL: string = [RIGHTS.plugins, RIGHTS.nodes, RIGHTS.both].join("\n");

export const STATISTICS_CALLS = 'csiwatch_nomad_calls_total{kind="statistics"';

/** The lab, filled with synthetic nodes that hold ten volumes each. */
export class Cluster extends Lab {
  nodes = 0;
  /** With ACLs, one that reads all. */
  token = "";
  /** Running consumers. Churn takes from the front, and failures from the back. */
  holders: Allocation[] = [];
  instances: Allocation[] = [];

  async fill(nodes: number, acl = false): Promise<void> {
    await this.start({ acl, keepsDeadClaims: true });
    if (acl) this.token = await this.send("tokenWith", READS_ALL);
    await this.send("fill", nodes);
    const all = (await this.nomad<Allocation[]>("GET", "/v1/allocations?task_states=false")).body;
    this.nodes = nodes;
    this.holders = all.filter((alloc) => alloc.JobID !== "disk-nodes");
    this.instances = all.filter((alloc) => alloc.JobID === "disk-nodes");
    expect(this.holders.filter((alloc) => alloc.ClientStatus === "running")).toHaveLength(nodes * 10);
  }

  gauges(): Promise<Gauges> {
    return this.send("gauges");
  }

  /** Starts csiwatch on an empty data folder, and waits for its complete view. Timings leave the proxy out. */
  async watch(route: "direct" | "proxied", ...flags: string[]): Promise<void> {
    await this.csiwatch("--address", route === "direct" ? (await this.gauges()).nomadUrl : this.nomadUrl, ...flags);
    for (;;) {
      const summary = await this.summary();
      if (summary.stale === false && summary.volumes.total >= this.nodes * 10 && summary.volumes.unknown === 0) return;
      await sleep(20);
    }
  }

  async summary(): Promise<Summary> {
    const headers: Record<string, string> = this.token ? { "x-nomad-token": this.token } : {};
    return (await (await fetch(`${this.url}/api/v1/summary`, { headers })).json()) as Summary;
  }

  async until(holds: (summary: Summary) => boolean): Promise<void> {
    while (!holds(await this.summary())) await sleep(50);
  }

  /** The sum of the samples whose names and labels start so. */
  async metric(start: string): Promise<number> {
    const lines = (await (await fetch(`${this.url}/metrics`)).text()).split("\n");
    return lines
      .filter((line) => line.startsWith(start))
      .reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  }

  /** Calls a second through the proxy, without those for statistics, which have a budget of their own. */
  async idleCalls(seconds: number): Promise<number> {
    const count = async (): Promise<number> => (await this.gauges()).calls - (await this.metric(STATISTICS_CALLS));
    const before = await count();
    await sleep(seconds * 1000);
    return ((await count()) - before) / seconds;
  }

  /** Allocation updates. With `replacing`, every fiftieth is a claim that changes hands. */
  async churn(seconds: number, replacing = false, aSecond = 5): Promise<void> {
    const began = performance.now();
    for (let step = 0; performance.now() - began < seconds * 1000; step++) {
      const alloc = this.holders.shift() as Allocation;
      const isReplaced = replacing && step % 50 === 0;
      const successor = await this.send<Allocation | null>(isReplaced ? "replace" : "signal", alloc);
      this.holders.push(successor ?? alloc);
      await sleep(Math.max(0, began + ((step + 1) * 1000) / aSecond - performance.now()));
    }
  }

  /** What any tool must read once: six lists, and each node, job, plugin and volume, eight at a time. */
  async readPlainly(): Promise<void> {
    const { nomadUrl } = await this.gauges();
    const lists = {
      nodes: "node",
      jobs: "job",
      plugins: "plugin/csi",
      volumes: "volume/csi",
      allocations: "",
      evaluations: "",
    };
    const details: string[] = [];
    for (const [list, detail] of Object.entries(lists)) {
      const items = (await (await fetch(`${nomadUrl}/v1/${list}?namespace=*&type=csi`)).json()) as { ID: string }[];
      if (detail) details.push(...items.map((item) => `${detail}/${encodeURIComponent(item.ID)}`));
    }
    const worker = async (): Promise<void> => {
      for (let path = details.pop(); path; path = details.pop()) await download(`${nomadUrl}/v1/${path}`, "identity");
    };
    await Promise.all(Array.from({ length: 8 }, worker));
  }
}
