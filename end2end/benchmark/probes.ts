import { type ChildProcess, execFileSync, spawn } from "node:child_process";
import { createHmac, randomUUID } from "node:crypto";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { Allocation } from "../support/lab";

export const SECRET = "benchmark";
const PERIOD_MS = 5_000;
const TICK_MS = 500;
const USAGE = "rw-file-system-single-node-writer";
/** Only its length matters to the dashboard. */
const BOOKMARK =
  '{"f":["259:3","/"],"m":1234,"r":["/sys/fs/ext4/nvme3n1",45678],"d":["259:3",45123,12],"s":false,"o":true,"e":0}';

/** A host whose every volume is an ext4 on a loop device, which the processes of one container have. It needs root. */
export class Host {
  readonly #folder: string = mkdtempSync("/tmp/csiwatch-host-");
  readonly #mounts: string[] = [];
  readonly #children: ChildProcess[] = [];

  constructor(node: string, mounts: number, processes: number) {
    writeFileSync(`${this.#folder}/client-id`, node);
    const root = `${this.#folder}/root`;
    for (const name of ["data", "old", "usr", "proc"]) mkdirSync(`${root}/${name}`, { recursive: true });
    for (const name of ["bin", "sbin", "lib", "lib64"]) symlinkSync(`usr/${name}`, `${root}/${name}`);
    for (let index = 0; index < mounts; index++) {
      const point = `${this.#folder}/csi/node/disk/per-alloc/${randomUUID()}/volume-${index}/${USAGE}`;
      mkdirSync(point, { recursive: true });
      const image = `${this.#folder}/${index}.img`;
      execFileSync("/sbin/mkfs.ext4", ["-q", image, "8M"]);
      execFileSync("mount", ["-o", "loop", image, point]);
      this.#mounts.push(point);
      const enter = `mount --bind "$1" "$1"; cd "$1"; mount --bind "$0" data; mount --bind /usr usr; mount -t proc proc proc`;
      const work = `for each in $(seq ${processes / mounts - 1}); do sleep 3600 <data/lost+found & done; wait`;
      const task = `${enter}; mkdir -p dev; mount --bind /dev dev; /sbin/pivot_root . old; umount -l /old; ${work}`;
      const command = ["--mount", "sh", "-c", task, point, root];
      this.#children.push(spawn("unshare", command, { detached: true, stdio: "ignore" }));
    }
  }

  /** Returns the probe's PID. */
  probe(dashboard: string): number {
    const flags = ["probe", "--to", dashboard, "--state-dir", this.#folder, "--probe-secret", SECRET];
    this.#children.push(spawn(`${process.env.LAB_CSIWATCH}`, flags, { detached: true, stdio: "inherit" }));
    return this.#children.at(-1)?.pid ?? Number.NaN;
  }

  close(): void {
    for (const child of this.#children) process.kill(-(child.pid ?? Number.NaN), "SIGKILL");
    for (const point of this.#mounts) execFileSync("umount", ["-l", point]);
    rmSync(this.#folder, { recursive: true });
  }
}

/** Sends what a probe on each synthetic node would: each volume staged and mounted, with figures that always change. */
export class Probes {
  /** The allocations whose mounts answer with an error. */
  readonly broken: Set<string> = new Set();
  accepted = 0;
  #isRunning = true;
  #clock: { run: string; milliseconds: number; at: number } | undefined;
  readonly #url: string;
  readonly #began: number = performance.now();

  constructor(dashboard: string, holders: Allocation[]) {
    this.#url = `${dashboard}/api/v1/probes`;
    // Like real ones, they report on the ticks of one clock.
    const nodes = [...new Set(holders.map((alloc) => alloc.NodeID))];
    for (const [index, node] of nodes.entries()) {
      const own = holders.filter((alloc) => alloc.NodeID === node);
      void this.#keepReporting(node, own, Math.floor(((index / nodes.length) * PERIOD_MS) / TICK_MS) * TICK_MS);
    }
  }

  stop(): void {
    this.#isRunning = false;
  }

  async #keepReporting(node: string, holders: Allocation[], delay: number): Promise<void> {
    const began = this.#began + delay;
    for (let turn = 0; this.#isRunning; turn++) {
      await sleep(Math.max(0, began + turn * PERIOD_MS - performance.now()));
      await this.#post(this.#report(node, holders, turn));
    }
  }

  #report(node: string, holders: Allocation[], turn: number): object {
    const processes = [2, 3, 4].map((pid) => ({ pid, name: "postgres", state: "running" }));
    const volume = (alloc: Allocation): string => alloc.Name.replace(".main", "");
    const mount = (alloc: Allocation, device: string, allocation: string | null): object => {
      const name = allocation ? volume(alloc) : `default/${volume(alloc)}`;
      const path = `/opt/nomad/data/client/csi/node/disk/${allocation ? `per-alloc/${allocation}` : "staging"}/${name}/${USAGE}`;
      const of = { plugin: "disk", allocation, volume: name, is_for_writing: true, is_block_device: false };
      const state = this.broken.has(alloc.ID) ? "failing" : "ok";
      return {
        path,
        of,
        device,
        fs_type: "ext4",
        writable: true,
        is_on_host: true,
        state,
        processes: allocation ? processes : [],
        bookmark: BOOKMARK,
      };
    };
    const figures = { bytes_used: 1e9 + turn * 1e5, bytes_total: 1e10, inodes: [100, 10_000], inodes_share: 0.01 };
    const rates = [4e6, 2e6, 100, 50, 0.2].map((rate) => rate * (1 + (turn % 7) / 10));
    return {
      format: 2,
      uptime_seconds: 86_400 + turn * 5,
      io: holders.map((alloc) => ({
        allocation: alloc.ID,
        volume: volume(alloc),
        is_shared: false,
        rates,
        is_writing: true,
      })),
      report: {
        node,
        machine: { hostname: "app", id: node.slice(0, 16), boot: node.slice(-16) },
        sees_processes: true,
        mounts: holders.flatMap((alloc, index) =>
          [alloc.ID, null].map((id) => mount(alloc, `/dev/nvme${index}n1`, id)),
        ),
        tasks: Object.fromEntries(holders.map((alloc) => [alloc.ID, processes])),
      },
      readings: holders.map((alloc, index) => ({
        allocation: alloc.ID,
        volume: volume(alloc),
        device: `/dev/nvme${index}n1`,
        is_shared: false,
        ...figures,
      })),
    };
  }

  #post(look: object): Promise<void> {
    const clock = this.#clock;
    const lookedAt = clock && {
      run: clock.run,
      milliseconds: clock.milliseconds + Math.floor(performance.now() - clock.at),
    };
    const body = JSON.stringify({ looked_at: lookedAt, ...look });
    const headers = { "x-csiwatch-signature": createHmac("sha256", SECRET).update(body).digest("hex") };
    return new Promise((done) => {
      const sent = request(this.#url, { method: "POST", agent: false, headers }, (reply) => {
        const [run = "", milliseconds] = `${reply.headers["x-csiwatch-clock"]}`.split(" ");
        this.#clock = { run, milliseconds: Number(milliseconds), at: performance.now() };
        this.accepted += Number(reply.statusCode === 204);
        reply.on("end", done).resume();
      });
      sent.on("error", () => done()).end(body);
    });
  }
}
