import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import path from "node:path";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";

/** `lab::Job`. */
export interface Job {
  id: string;
  namespace?: string;
  on?: string;
  plugin?: string;
  role?: "node" | "controller" | "monolith";
  node_only?: boolean;
  mounts?: "ext4" | "xfs" | "fuse";
  writes?: boolean;
  crash?: boolean;
  volume?: string;
  mode?: string;
  stop_seconds?: number;
  per_alloc?: boolean;
  host_volume?: string;
  host_mode?: string;
  read_only?: boolean;
  sticky?: boolean;
  job?: object;
  group?: object;
  task?: object;
}

/** `lab::Volume`. */
export interface Volume {
  id: string;
  plugin: string;
  namespace?: string;
  mode?: string;
  fields?: object;
}

/** `lab::HostVolume`. */
export interface HostVolume {
  name: string;
  node: string;
  dynamic?: boolean;
  path?: string;
  read_only?: boolean;
  namespace?: string;
  mode?: string;
}

export interface Allocation {
  ID: string;
  Name: string;
  JobID: string;
  NodeID: string;
  NodeName: string;
  ClientStatus: string;
  DesiredStatus: string;
}

/** `lab::Rule`. */
export interface Rule {
  call: string;
  effect: string | object;
}

/** `lab::PROBE_SECRET`. */
export const PROBE_SECRET = "lab-probe-secret";

const root: string = path.resolve(import.meta.dirname, "../..");
const binary: string = path.resolve(root, process.env.CARGO_TARGET_DIR ?? "target", "debug/lab");

/** A real Nomad behind a recording proxy, and csiwatch watching it. `end2end/lab/src/control.rs` is the other end. */
export class Lab {
  readonly #process: ChildProcessByStdio<Writable, Readable, null> = spawn(binary, ["control"], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  readonly #replies: AsyncIterator<string> = createInterface(this.#process.stdout)[Symbol.asyncIterator]();
  readonly #version: string;
  /** The address that csiwatch has for Nomad. */
  nomadUrl = "";
  /** csiwatch's own address. */
  url = "";

  constructor(version: string) {
    this.#version = version;
  }

  /** Sends one of the commands of `control.rs`, and returns its result. */
  async send<T = void>(command: string, argument?: unknown): Promise<T> {
    this.#process.stdin.write(`${JSON.stringify(argument === undefined ? command : { [command]: argument })}\n`);
    const reply: { value: T; error?: string } = JSON.parse((await this.#replies.next()).value);
    if (reply.error !== undefined) throw new Error(`lab ${command}: ${reply.error}`);
    return reply.value;
  }

  async start(options: {
    nodes?: string[];
    clients?: string[];
    acl?: boolean;
    keepsDeadClaims?: boolean;
    /** Merged over the server's configuration. */
    server?: object;
  }): Promise<void> {
    this.nomadUrl = await this.send("start", {
      version: this.#version,
      clients: options.clients ?? [],
      acl: options.acl ?? false,
      keeps_dead_claims: options.keepsDeadClaims ?? false,
      server: options.server ?? null,
    });
    await this.send("addNodes", options.nodes ?? []);
  }

  /** Starts csiwatch with these arguments and a new data folder, in place of any that runs. */
  async csiwatch(...flags: string[]): Promise<void> {
    this.url = await this.send("csiwatch", flags);
  }

  /** Submits the jobs together, and returns the running allocations of the last once all are healthy. */
  async run(...jobs: Job[]): Promise<Allocation[]> {
    for (const job of jobs) await this.send("submit", job);
    let running: Allocation[] = [];
    for (const job of jobs) running = await this.send("awaitHealthy", job);
    return running;
  }

  register(volume: Volume): Promise<void> {
    return this.send("register", volume);
  }

  /** Returns the IDs that csiwatch gives them. */
  addHostVolumes(...volumes: HostVolume[]): Promise<string[]> {
    return this.send("addHostVolumes", volumes);
  }

  allocations(job: string): Promise<Allocation[]> {
    return this.send("allocations", job);
  }

  /** The names of the nodes on which Nomad has the job running. */
  async runningOn(job: string): Promise<string[]> {
    const running = (await this.allocations(job)).filter((alloc) => alloc.ClientStatus === "running");
    return running.map((alloc) => alloc.NodeName);
  }

  /** Nomad 1.11 replaces a failed system allocation at once. On an ineligible node it stays failed. */
  async makeIneligible(node: string): Promise<void> {
    await this.nomad("PUT", `/v1/node/${await this.send("nodeId", node)}/eligibility`, { Eligibility: "ineligible" });
  }

  claims(volume: string): Promise<string[]> {
    return this.send("claims", volume);
  }

  /** Every write that csiwatch has sent to Nomad. */
  writes(): Promise<string[]> {
    return this.send("writes");
  }

  /** Replaces the faults that the proxy injects. With no rule, it passes every call on. */
  proxy(...rules: Rule[]): Promise<void> {
    return this.send("proxy", rules);
  }

  nomad<T>(method: string, route: string, body: unknown = null): Promise<{ status: number; body: T }> {
    return this.send("nomad", [method, route, body]);
  }

  async close(): Promise<void> {
    this.#process.stdin.end();
    await once(this.#process, "exit");
  }
}
