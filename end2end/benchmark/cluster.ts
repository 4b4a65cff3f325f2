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
}

interface Summary {
  stale: boolean;
  volumes: { total: number; unknown: number };
}

/** The lab, filled with synthetic nodes that hold ten volumes each. */
export class Cluster extends Lab {
  nodes = 0;
  /** Running consumers. Churn takes from the front, and failures from the back. */
  holders: Allocation[] = [];
  instances: Allocation[] = [];

  async fill(nodes: number): Promise<void> {
    await this.start({});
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
  async watch(route: "direct" | "proxied"): Promise<void> {
    await this.csiwatch("--address", route === "direct" ? (await this.gauges()).nomadUrl : this.nomadUrl);
    for (;;) {
      const summary = (await (await fetch(`${this.url}/api/v1/summary`)).json()) as Summary;
      if (!summary.stale && summary.volumes.total === this.nodes * 10 && summary.volumes.unknown === 0) return;
      await sleep(20);
    }
  }

  /** Five allocation updates a second. With `replacing`, every tenth second a claim also changes hands. */
  async churn(seconds: number, replacing = false): Promise<void> {
    const began = performance.now();
    for (let step = 0; performance.now() - began < seconds * 1000; step++) {
      const alloc = this.holders.shift() as Allocation;
      const isReplaced = replacing && step % 50 === 0;
      const successor = await this.send<Allocation | null>(isReplaced ? "replace" : "signal", alloc);
      this.holders.push(successor ?? alloc);
      await sleep(Math.max(0, began + (step + 1) * 200 - performance.now()));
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
