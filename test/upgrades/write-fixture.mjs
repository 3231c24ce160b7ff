// Has a release write a database with work of every kind, kills it in mid-run, and saves the tables.
//
//   node test/upgrades/write-fixture.mjs VERSION sqlite|mariadb|mysql URL      URL names an empty database
import { fork } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { NestFactory } from '@nestjs/core';
import { DatabaseSync } from '@photostructure/sqlite';
import { createConnection } from 'mysql2/promise';
import { buildRelease } from './released.mjs';
import { shopProviders } from './shop.mjs';

const [version, engine, url] = process.argv.slice(2);

function run({ payload }) {
  if (String(payload).startsWith('hangs')) return new Promise(() => {});
  if (String(payload).startsWith('fails'))
    throw Object.assign(new Error('It failed.'), { stack: 'Error: It failed.' });
  return 'before';
}

async function work() {
  const release = await import(buildRelease(version));
  const providers = shopProviders(release, run);
  const imports = [release.QueuetyModule.forRoot({ database: url })];
  const app = await NestFactory.createApplicationContext({ module: class Shop {}, imports, providers });
  const queuety = app.get(release.Queuety);
  const plain = (payload) => queuety.dispatch('plain', payload);
  const items = (handler, ...payloads) => payloads.map((payload) => ({ handler, payload }));

  await queuety.dispatch('unpublished', 'guessed');
  await plain({ at: new Date(5), big: 2n ** 70n, bytes: Buffer.from('é'), tags: new Set(['日本']) });
  await plain('fails, and waits for a retry');
  await plain('fails, and is buried').maxAttempts(1);
  await queuety.cancel(await plain('cancelled'));
  const delayed = await plain('delayed').delay('2h');
  await plain('after the delayed one').after(delayed);
  await plain('unique').unique('key').delay('2h');
  await plain('debounced').debounce('key', '2h');
  await queuety.batch([
    ...items('rated', 'rated 1', 'rated 2', 'rated 3'),
    ...items('counted', 'counted 1', 'counted 2', 'counted 3'),
    ...items('keyed', 'a 1', 'a 2'),
  ]);
  await queuety.dispatch('throttled', 'fails, and trips the throttle').maxAttempts(1);
  await queuety.pause('paused');
  await plain('paused').onQueue('paused');
  await queuety.rateLimiter().register('report', 100, '1h');
  await queuety.schedule('digest', { handler: 'plain', every: '3h', payload: 'tick' });
  const [link1, link2, link3] = items('plain', 'link 1', 'link 2', 'link 3');
  await queuety
    .chain([link1, { ...link2, delay: '2h' }, link3])
    .catch(providers[1])
    .dispatch();
  const [member1, member2] = items('plain', 'member 1', 'member 2');
  await queuety
    .createBatch([member1, { ...member2, delay: '2h' }])
    .onSuccess('report')
    .dispatch();
  await queuety.flush();

  await queuety.dispatch('throttled', 'throttled');
  await queuety.batch([...items('grouped', 'hangs in a group', 'behind it'), ...items('plain', 'hangs')]);
  void queuety.flush();
  await sleep(1000);
  await plain('ready').onQueue('paused').withPriority(release.Priority.Urgent);
  process.kill(process.pid, 'SIGKILL');
}

function dumpSqlite() {
  const database = new DatabaseSync(url.slice('sqlite:'.length));
  const objects = database.prepare("SELECT * FROM sqlite_master WHERE name LIKE 'queuety%'").all();
  const tables = objects.filter(({ type }) => type === 'table').map(({ name }) => name);
  return {
    statements: objects.map(({ sql }) => sql),
    rows: Object.fromEntries(tables.map((name) => [name, database.prepare(`SELECT * FROM ${name}`).all()])),
  };
}

async function dumpServer() {
  const typeCast = (field, next) => (/STRING|BLOB/.test(field.type) ? field.string('utf8') : next());
  const connection = await createConnection({ uri: url, typeCast });
  const query = async (text) => (await connection.query(text))[0];
  const dump = { statements: [], rows: {} };
  for (const name of (await query('SHOW TABLES')).flatMap(Object.values)) {
    dump.statements.push((await query(`SHOW CREATE TABLE ${name}`))[0]['Create Table']);
    dump.rows[name] = await query(`SELECT * FROM ${name}`);
  }
  await connection.end();
  return dump;
}

if (process.send) {
  await work();
} else {
  const [, signal] = await once(fork(process.argv[1], process.argv.slice(2)), 'exit');
  if (signal !== 'SIGKILL') throw new Error('The release did not get to the end.');
  const dump = { writtenAt: Date.now(), ...(engine === 'sqlite' ? dumpSqlite() : await dumpServer()) };
  const text = JSON.stringify(dump).replaceAll(`"${hostname()}"`, '"worker-1"');
  writeFileSync(new URL(`fixtures/${version}-${engine}.json`, import.meta.url), `${text}\n`);
}
