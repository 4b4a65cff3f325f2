import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { Agent, type ClientRequest, get } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import type { Browser } from "@playwright/test";

export function percentile(samples: number[], share: number): number {
  return samples.toSorted((a, b) => a - b)[Math.ceil(share * samples.length) - 1] ?? Number.NaN;
}

export const median = (samples: number[]): number => percentile(samples, 0.5);

export async function times<T>(count: number, take: (index: number) => Promise<T>): Promise<T[]> {
  const samples: T[] = [];
  for (let index = 0; index < count; index++) samples.push(await take(index));
  return samples;
}

export async function milliseconds(work: () => Promise<unknown>): Promise<number> {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/** Points of one core that a process uses while `work` runs. */
export async function cpuPoints(pid: number, work: () => Promise<unknown>): Promise<number> {
  // A tick is a hundredth of a second, so ticks a second are points.
  const ticks = (): number => {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ");
    // Its own time, and that of the children that it has waited for.
    return fields.slice(13, 17).reduce((sum, field) => sum + Number(field), 0);
  };
  const before = ticks();
  const elapsed = await milliseconds(work);
  return (ticks() - before) / (elapsed / 1000);
}

/** `VmRSS` is resident now, `RssAnon` that without the mapped binary, and `VmHWM` the most ever. */
export function megabytes(pid: number, field: "VmRSS" | "RssAnon" | "VmHWM"): number {
  return Number(readFileSync(`/proc/${pid}/status`, "utf8").match(`${field}:\\s*(\\d+)`)?.[1]) / 1024;
}

const agent: Agent = new Agent({ keepAlive: true });

/** Throws the reply away, and returns its size. */
export function download(url: string, encoding = "gzip", more: Record<string, string> = {}): Promise<number> {
  const headers = { "accept-encoding": encoding, ...more };
  return new Promise((done, fail) => {
    let bytes = 0;
    const request = get(url, { agent, headers }, (reply) => {
      reply.on("data", (chunk: Buffer) => {
        bytes += chunk.length;
      });
      if (reply.statusCode === 200) reply.on("end", () => done(bytes));
      else fail(new Error(`${url}: ${reply.statusCode}`));
    });
    request.on("error", fail);
  });
}

/** The median of a whole request, with gzip. */
export async function serverTime(url: string, turns: number): Promise<number> {
  return median(await times(turns, () => milliseconds(() => download(url))));
}

/** One request, timed by another process. In this one, it would queue behind the replies to hundreds of tabs. */
export async function timeApart(url: string): Promise<number> {
  const flags = ["--fail", "--silent", "--compressed", "--output", "/dev/null", "--write-out", "%{time_total}"];
  return 1000 * Number((await promisify(execFile)("curl", [...flags, url])).stdout);
}

export interface Visit {
  /** From the start of the navigation until the row is on the screen. */
  paintedMs: number;
  /** Until the network rests. */
  bytes: number;
}

const PAINTED = "row painted at ";

/** Runs in the page. It marks the row for Element Timing as soon as it exists, and logs when its text was presented. */
function logPaintOfRow([selector, prefix]: readonly [string, string]): void {
  const marker = new MutationObserver(() => {
    // The browser times a text by the block that contains it, which can be any element of the row.
    const parts = document.querySelector(selector)?.closest("tr")?.querySelectorAll(":not([elementtiming])");
    for (const part of parts ?? []) part.setAttribute("elementtiming", "row");
  });
  marker.observe(document, { childList: true, subtree: true, attributeFilter: ["href"] });
  new PerformanceObserver((painted, observer) => {
    marker.disconnect();
    observer.disconnect();
    console.log(prefix + painted.getEntries()[0]?.startTime);
  }).observe({ type: "element" });
}

/** Loads a page with a cold cache. The row that is timed is the first that matches or contains `selector`. */
export async function visit(browser: Browser, url: string, selector: string): Promise<Visit> {
  const page = await browser.newPage();
  const network = await page.context().newCDPSession(page);
  let bytes = 0;
  network.on("Network.loadingFinished", (loaded) => {
    bytes += loaded.encodedDataLength;
  });
  await network.send("Network.enable");
  await page.addInitScript(logPaintOfRow, [selector, PAINTED] as const);
  // A new page starts processes, which would otherwise compete with the load for the cores.
  await sleep(1_000);
  // Waiting on a locator would run Playwright's own script in the page, and delay the paint.
  const [logged] = await Promise.all([
    page.waitForEvent("console", { predicate: (message) => message.text().startsWith(PAINTED), timeout: 120_000 }),
    page.goto(url),
  ]);
  await sleep(1_500);
  await page.close();
  return { paintedMs: Number(logged.text().slice(PAINTED.length)), bytes };
}

/** Does on the network what that many open tabs do: each listens for revisions, and fetches its page at each. */
export function openPages(site: string, count: number, tokens: string[] = []): () => void {
  const paths = ["/", "/volumes", "/plugins", "/jobs", "/nodes"];
  const streams = Array.from({ length: count }, (_, index): ClientRequest => {
    let [shown, latest, busy] = ["", "", false];
    const token = tokens[Math.floor(index / paths.length) % tokens.length];
    const headers = { "x-csiwatch-redraw": "1", ...(token && { "x-nomad-token": token }) };
    const request = get(`${site}/api/v1/events`, { agent: false, headers }, (reply) => {
      reply.on("error", () => {});
      reply.on("data", async (chunk: Buffer) => {
        latest = chunk.toString().match(/\d+/g)?.at(-1) ?? latest;
        while (!busy && shown !== latest && !request.destroyed) {
          [shown, busy] = [latest, true];
          await download(site + paths[index % paths.length], "gzip", headers).catch(() => {});
          busy = false;
        }
      });
    });
    return request.on("error", () => {});
  });
  return () => {
    for (const stream of streams) stream.destroy();
  };
}

/** Browsers that ask for a stream, or for a long list, and then never read. */
export function stalledPages(site: string, count: number): () => void {
  const paths = ["/api/v1/events", "/api/v1/allocations?per_page=1000"];
  const ask = (index: number): ClientRequest =>
    get(site + paths[index % 2], { agent: false }, (reply) => reply.pause());
  const requests = Array.from({ length: count }, (_, index) => ask(index).on("error", () => {}));
  return () => {
    for (const request of requests) request.destroy();
  };
}
