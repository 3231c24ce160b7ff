import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it, onTestFinished } from 'vitest';
import { fileSignal, reaches } from '../faults/faulty-worker.js';
import { boot, eventually } from '../support/app.js';
import { onSqlite } from '../support/engines.js';
import { isAlive, start } from '../support/processes.js';

const NEST = createRequire(import.meta.url).resolve('@nestjs/cli/bin/nest.js');
const WORKER = new URL('fixtures/patient-worker.mjs', import.meta.url);

/** A project with the nest-cli.json of `nest new`, and next to nothing to compile. */
function newProject() {
  const folder = mkdtempSync(join(tmpdir(), 'queuety-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  const files = {
    'package.json': { type: 'module' },
    'nest-cli.json': {
      collection: '@nestjs/schematics',
      sourceRoot: 'src',
      compilerOptions: { deleteOutDir: true },
    },
    'tsconfig.json': {
      compilerOptions: {
        module: 'nodenext',
        rootDir: 'src',
        outDir: 'dist',
        lib: ['es5'],
        types: [],
        noCheck: true,
      },
    },
  };
  for (const [name, json] of Object.entries(files)) writeFileSync(join(folder, name), JSON.stringify(json));
  mkdirSync(join(folder, 'src'));
  writeFileSync(join(folder, 'src/worker.ts'), `import ${JSON.stringify(WORKER.href)};`);
  return folder;
}

function killAtEnd(pid: number) {
  onTestFinished(() => void (isAlive(pid) && process.kill(pid, 'SIGKILL')));
}

onSqlite('a worker whose parent ends', (database) => {
  it.runIf(process.platform === 'linux').each([
    ['under runWorker', 'SIGTERM', {}],
    // Early releases of Nest CLI 11 end like this at SIGTERM too: at once, and with their shell still running.
    ['inside an app', 'SIGKILL', { IN_APP: '1' }],
  ])('drains and exits %s when `nest start` gets %s', async (_where, signal, env) => {
    const { queuety } = await boot(database);
    const finish = fileSignal();
    const running = await queuety.dispatch('wait', finish.path);
    const cli = start(NEST, {
      args: ['start', '--entryFile', 'worker'],
      cwd: newProject(),
      env: { QUEUETY_DATABASE_URL: database.url, ...env },
    });
    await cli.printed('"pid"');
    const [{ pid }] = cli.records;
    killAtEnd(pid);

    cli.child.kill(signal);
    await cli.printed('Letting the running jobs finish');
    const later = await queuety.dispatch('wait', finish.path);
    finish.give();

    await eventually(() => expect(isAlive(pid)).toBe(false));
    expect(await queuety.find(running)).toMatchObject({ status: 'completed', attempts: 1 });
    expect(await queuety.find(later)).toMatchObject({ status: 'pending', attempts: 0 });
  });

  it('goes on if it was started with nohup', async () => {
    const { queuety } = await boot(database);
    const finish = fileSignal();
    await queuety.dispatch('wait', finish.path);
    const script = 'nohup "$0" --enable-source-maps "$1" & read line';
    const shell = spawn('sh', ['-c', script, process.execPath, WORKER.pathname], {
      env: { ...process.env, QUEUETY_DATABASE_URL: database.url },
    });
    onTestFinished(() => void shell.kill());
    const { pid, parent } = await new Promise<any>((resolve) =>
      createInterface(shell.stdout).on('line', (line) => line.startsWith('{"') && resolve(JSON.parse(line))),
    );
    killAtEnd(pid);
    expect(parent).toBe(shell.pid);

    shell.stdin.end();
    await once(shell, 'exit');
    // A worker that watched this shell would have looked twice by then.
    await sleep(500);
    finish.give();
    await reaches(queuety, await queuety.dispatch('wait', finish.path), { status: 'completed' });
  });
});
