// Has a release write a database with work of every kind, kills it in mid-run, and saves the tables as a fixture.
//
//   node test/upgrades/writer/main.mjs VERSION CHECKOUT sqlite|mariadb|mysql|postgres URL
//
// CHECKOUT is a folder with that release, installed and built: 0.1.0 is commit 719090e, and 0.2.0 is commit 3c9cea3.
// URL names an empty database.
import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createRequire, syncBuiltinESMExports } from 'node:module';
import os from 'node:os';
import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { gzipSync } from 'node:zlib';
import { readRecords } from '../records.mjs';
import { addedProviders } from '../shop-additions.mjs';
import { shopProviders } from '../shop.mjs';
import { ADDED_QUEUES, storeAddedWork, storeUnresolvedWork } from './added-work.mjs';
import { dumpMysql, dumpPostgres, dumpSqlite } from './dump.mjs';
import { storeFirstWork } from './first-work.mjs';

const [version, checkout, engine, url, phase] = process.argv.slice(2);
const hasAdditions = version !== '0.1.0';

// Otherwise the fixture would name this machine, and its stacks this machine's folders.
os.hostname = () => 'worker-1';
syncBuiltinESMExports();
Error.stackTraceLimit = 0;

const entry = resolve(checkout, 'dist/esm/index.js');
const { NestFactory } = await import(pathToFileURL(createRequire(entry).resolve('@nestjs/core')));
const release = await import(pathToFileURL(entry));

let hanging = 0;

function run({ payload }) {
  if (String(payload).startsWith('hangs')) return new Promise(() => hanging++);
  if (String(payload).startsWith('fails')) throw Object.assign(new Error('It failed.'), { code: 'declined' });
  return 'before';
}

const providers = [...shopProviders(release, run), ...(hasAdditions ? addedProviders(release, run) : [])];
const ChainWatcher = providers.find(({ name }) => name === 'ChainWatcher');

async function boot(withProviders) {
  const imports = [
    release.QueuetyModule.forRoot({ database: url, ...(engine === 'postgres' && { schema: 'public' }) }),
  ];
  const module = { module: class Shop {}, imports, providers: withProviders };
  return (await NestFactory.createApplicationContext(module, { logger: false })).get(release.Queuety);
}

async function until(isDone) {
  while (!(await isDone())) await sleep(100);
}

async function hang(queuety, queues, count) {
  void queuety.flush({ queues, concurrency: 10 });
  await until(() => hanging === count);
  // The worker reports starts, and the outcomes of its other jobs, a little later.
  await sleep(2000);
}

/** Each runs in a process of its own, which is then killed. */
const PHASES = {
  async loseOnce(queuety) {
    await queuety.dispatch('crasher', 'hangs, and is lost twice');
    await hang(queuety, ['crashes'], 1);
  },

  async loseAgain(queuety) {
    await until(() => queuety.recover());
    await hang(queuety, ['crashes'], 1);
  },

  async work(queuety) {
    if (hasAdditions) {
      await queuety.pause('crashes');
      await until(() => queuety.recover());
    }
    await storeFirstWork(queuety, ChainWatcher);
    if (hasAdditions) await storeAddedWork(queuety, ChainWatcher);
    await hang(queuety, ['default', ...ADDED_QUEUES], hasAdditions ? 3 : 2);
    await queuety.dispatch('plain', 'ready').onQueue('paused').withPriority(release.Priority.Urgent);
  },

  async dispatchLast(queuety) {
    await queuety.dispatch('crasher', 'behind the lost job');
    await queuety.resume('crashes');
    await storeUnresolvedWork(await boot([]));
  },
};

function printMigration() {
  const args = [resolve(checkout, 'dist/esm/cli/main.js'), 'migrate', '--sql', '--json', '--database', url];
  if (engine === 'postgres') args.push('--schema', 'public');
  return JSON.parse(execFileSync(process.execPath, args, { encoding: 'utf8' })).statements;
}

if (phase) {
  await PHASES[phase](await boot(providers));
  process.kill(process.pid, 'SIGKILL');
}

const migration = engine === 'postgres' ? printMigration() : undefined;
for (const name of hasAdditions ? Object.keys(PHASES) : ['work']) {
  const [, signal] = await once(fork(process.argv[1], [version, checkout, engine, url, name]), 'exit');
  if (signal !== 'SIGKILL') throw new Error(`The release did not get to the end of ${name}.`);
}
const dump = { sqlite: dumpSqlite, postgres: dumpPostgres }[engine] ?? dumpMysql;
const fixture = { writtenAt: Date.now(), ...(await dump(url, migration)) };
if (hasAdditions) fixture.records = await readRecords(await boot([]));
const text = JSON.stringify(fixture);
writeFileSync(
  new URL(`../fixtures/${version}-${engine}.json.gz`, import.meta.url),
  gzipSync(text, { level: 9 }),
);
process.exit(0);
