import { mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { TypeOrmModule } from '@nestjs/typeorm';
import Libsql from 'libsql';
import { DataSource } from 'typeorm';
import { describe, expect, it, onTestFinished } from 'vitest';
import { boot, eventually, handler } from '../support/app.js';
import { querySqlite } from '../support/sqlite.js';

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'queuety-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

describe('a SQLite file', () => {
  it('is made with its folders, and has no log or lock file beside it once the app has closed', async () => {
    const folder = join(newFolder(), 'var', 'job files');
    const { queuety, close } = await boot(
      { url: `sqlite:${folder}/jobs.sqlite` },
      { providers: [handler('mail')] },
    );
    await queuety.dispatch('mail');
    expect(await queuety.flush()).toBe(1);
    expect(readdirSync(folder)).toContain('jobs.sqlite-wal');
    await close();
    // SQLite removes its log only when the last connection has really closed.
    expect(readdirSync(folder)).toEqual(['jobs.sqlite']);
  });

  it('is refused at boot when it is a folder, or not a database', async () => {
    const folder = newFolder();
    writeFileSync(join(folder, 'notes.txt'), 'These are notes. '.repeat(100));
    await expect(boot({ url: `sqlite:${folder}` })).rejects.toThrow(/cannot be used: .*unable to open/);
    await expect(boot({ url: `sqlite:${folder}/notes.txt` })).rejects.toThrow('file is not a database');
  });

  it('is still read when it holds an integer above 2^53', async () => {
    const url = `sqlite:${newFolder()}/jobs.sqlite`;
    const { queuety } = await boot({ url });
    const id = await queuety.dispatch('mail');
    querySqlite(url, 'UPDATE queuety_jobs SET attempts = 1 << 60');
    expect(await queuety.find(id)).toMatchObject({ attempts: 2 ** 60 });
  });

  it("has its workers' lock files beside it under any symbolic link, one for each table prefix", async () => {
    const [folder, elsewhere] = [newFolder(), newFolder()];
    await boot({ url: `sqlite:${folder}/jobs.sqlite` }, { worker: true });
    symlinkSync(join(folder, 'jobs.sqlite'), join(elsewhere, 'link.sqlite'));
    await boot({ url: `sqlite:${elsewhere}/link.sqlite` }, { worker: true, tablePrefix: 'copy_' });

    const lockFiles = () => readdirSync(folder).filter((name) => name.includes('worker'));
    await eventually(() => expect(lockFiles()).toHaveLength(2));
    expect(readdirSync(elsewhere)).toEqual(['link.sqlite']);
  });
});

// libsql stands in for better-sqlite3: it has the same API, and is likewise a second copy of SQLite in the process.
describe("a SQLite file that the app's own DataSource has open", () => {
  const optionsFor = (database: string) => ({ type: 'better-sqlite3', driver: Libsql, database }) as const;
  const providers = [handler('echo', (payload) => payload)];

  const WAYS = {
    async 'as the database option'(file: string) {
      const dataSource = await new DataSource(optionsFor(file)).initialize();
      onTestFinished(() => dataSource.destroy());
      return { dataSource, ...(await boot({ url: '' }, { database: dataSource, providers })) };
    },
    async 'as a provider'(file: string) {
      const imports = [TypeOrmModule.forRoot(optionsFor(file))];
      const booted = await boot({ url: `sqlite:${file}` }, { imports, providers });
      return { dataSource: booted.app.get(DataSource), ...booted };
    },
  };

  it.each(Object.keys(WAYS))("makes a dispatch wait for the app's transaction, %s", async (way) => {
    const { dataSource, queuety } = await WAYS[way](join(newFolder(), 'app.sqlite'));
    await dataSource.query('CREATE TABLE orders (id integer)');
    await dataSource.query('BEGIN IMMEDIATE');
    await dataSource.query('INSERT INTO orders VALUES (1)');

    const dispatching = queuety.dispatch('echo', 'hello').id();
    expect(await Promise.race([dispatching, sleep(100, 'waiting')])).toBe('waiting');
    await dataSource.query('COMMIT');

    const id = await dispatching;
    expect(await dataSource.query('SELECT id FROM queuety_jobs')).toEqual([{ id }]);
    await queuety.flush();
    expect(await queuety.find(id)).toMatchObject({ status: 'completed', result: 'hello' });
    expect(await dataSource.query('SELECT id FROM orders')).toEqual([{ id: 1 }]);
    expect(await dataSource.query('PRAGMA integrity_check')).toEqual([{ integrity_check: 'ok' }]);
  });
});

it("takes TypeORM's better-sqlite3 options without that package", async () => {
  const database = { type: 'better-sqlite3', database: join(newFolder(), 'jobs.sqlite') } as const;
  const { queuety } = await boot({ url: '' }, { database, providers: [handler('mail')], worker: true });
  const id = await queuety.dispatch('mail');
  await eventually(async () => expect(await queuety.find(id)).toMatchObject({ status: 'completed' }));
});
