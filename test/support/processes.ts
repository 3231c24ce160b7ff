import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { resolve } from 'node:path';
import { expect, inject, onTestFinished } from 'vitest';
import { eventually } from './app.js';

/**
 * Starts a real Node process, and kills it when the test ends. A program is plain JavaScript that imports the
 * built package as `queuety`. Each line of JSON that it prints lands in `records`.
 */
export function start(
  program: URL | string,
  { args = [], env = {}, cwd }: { args?: string[]; env?: object; cwd?: string } = {},
) {
  const path = program instanceof URL ? program.pathname : resolve(cwd ?? '', program);
  // With --module the command loads an app, which must share its copy of Nest.
  const bundle = args.some((arg) => arg.startsWith('--module')) ? undefined : inject('bundles')?.[path];
  const child = spawn(process.execPath, [bundle ?? path, ...args], {
    cwd,
    env: { ...process.env, NO_COLOR: '1', ...env },
  });
  const exited = once(child, 'close').then(([code, signal]) => ({ code, signal }));
  const running = {
    child,
    exited,
    stdout: '',
    stderr: '',
    records: [] as any[],
    kill: (signal: NodeJS.Signals) => (child.kill(signal), exited),
    printed: (text: string) => eventually(() => expect(running.stdout + running.stderr).toContain(text)),
  };
  let partial = '';
  child.stdout.setEncoding('utf8').on('data', (text) => {
    running.stdout += text;
    const lines = (partial + text).split('\n');
    partial = lines.pop()!;
    for (const line of lines) if (line.startsWith('{"')) running.records.push(JSON.parse(line));
  });
  child.stderr.setEncoding('utf8').on('data', (text) => (running.stderr += text));
  onTestFinished(async () => void (await running.kill('SIGKILL')));
  return running;
}

/** A process that has ended and that nobody has reaped is not alive. */
export function isAlive(pid: number) {
  return /^\s*[^Z\s]/.test(spawnSync('ps', ['-o', 'stat=', '-p', String(pid)], { encoding: 'utf8' }).stdout);
}
