import { execFile } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { report } from "./fixture";
import { median, milliseconds, times } from "./instruments";

const TURNS = 9;
const UUID = /([0-9a-f]{8}-(?:[0-9a-f]{4}-){3}[0-9a-f]{11})[0-9a-f]/g;

function merge(own: unknown, more: unknown): unknown {
  if (Array.isArray(own) && Array.isArray(more))
    return JSON.stringify(own) === JSON.stringify(more) ? own : own.concat(more);
  if (typeof own !== "object" || typeof more !== "object" || !own || !more) return own ?? more;
  const fields = own as Record<string, unknown>;
  for (const [name, value] of Object.entries(more)) fields[name] = merge(fields[name], value);
  return own;
}

/** That many copies of each node, consumer and volume, under the one plugin. The lab would take hours to stage them. */
function multiply(snapshot: string, copies: number): string {
  const renamed = (copy: number): unknown =>
    JSON.parse(snapshot.replace(UUID, `$1${copy}`).replace(/(db|node)-(?=\d{3})/g, `$1-${copy}`));
  return JSON.stringify(
    Array.from({ length: copies }, (_, copy) => copy).reduce(
      (all: unknown, copy) => merge(all, renamed(copy)),
      undefined,
    ),
  );
}

/** Fails unless the file opens. */
export function checkFrom(file: string): Promise<void> {
  return new Promise((done, fail) => {
    const flags = ["check", "--grace", "0", "--from", file];
    execFile(`${process.env.LAB_CSIWATCH}`, flags, (error, out) =>
      error && error.code !== 1 && error.code !== 2 ? fail(new Error(out)) : done(),
    );
  });
}

export async function withSnapshot<T>(text: string, work: (file: string) => Promise<T>): Promise<T> {
  const folder = mkdtempSync(`${tmpdir()}/csiwatch-snapshot-`);
  writeFileSync(`${folder}/snapshot.json`, text);
  return work(`${folder}/snapshot.json`).finally(() => rmSync(folder, { recursive: true }));
}

/** Times `check --from` on the dashboard's snapshot, and on ten times that. */
export async function scaling(site: string, state: string): Promise<void> {
  const snapshot = await (await fetch(`${site}/api/v1/snapshot`)).text();
  const [small, large] = [multiply(snapshot, 1), multiply(snapshot, 10)];
  // In turns, so that a slow minute of the machine's falls on both.
  const inTurns = (files: string[]): Promise<number[][]> =>
    times(TURNS, () => times(files.length, (size) => milliseconds(() => checkFrom(`${files[size]}`))));
  const turns = await withSnapshot(small, (one) => withSnapshot(large, (ten) => inTurns([one, ten])));
  const costs = [small, large].map((text, size): number => {
    const cost = median(turns.map((turn) => turn[size] ?? Number.NaN));
    report(`${state}: check --from, ${Math.round(text.length / 1e6)} MB`, cost, "ms");
    return cost;
  });
  report(`${state}: the one against the other`, Math.max(...costs) / Math.min(...costs), "times");
}
