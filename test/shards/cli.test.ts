import { expect, it } from 'vitest';
import { appFile, failure, json, run, scratchFolder } from '../cli/support.js';

const MODULE = ['--module', appFile('sharded.mjs')];

it('the command line migrates all shards, and works on those that --shard names', async () => {
  const setting = { cwd: scratchFolder() };
  const { shards } = await json(setting, 'migrate', ...MODULE);
  expect(shards).toMatchObject(['default', 'eu', 'us'].map((shard) => ({ shard, changed: true })));
  for (const shard of ['eu', 'us']) await json(setting, 'dispatch', 'where', '--shard', shard, ...MODULE);

  expect(await json(setting, 'work', '--once', '--shard= default, eu', ...MODULE)).toEqual({ attempts: 1 });

  const listed = await json(setting, 'list', '--shard=eu', ...MODULE);
  expect(listed.items).toMatchObject([{ handler: 'sequel' }, { result: 'eu' }]);
  expect(await run(setting, 'status', ...MODULE)).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('No shard was named'),
  });
});

it('the command line migrates the other shards when one fails, and says which', async () => {
  const { code, stderr } = await run({ env: { EU_URL: 'sqlite:.' } }, 'migrate', ...MODULE);

  expect(code).toBe(1);
  expect(stderr).toMatch(/us\.sqlite are now up to date.*The shard "eu" was not migrated/s);
});

it.for([
  [['migrate', '--sql', ...MODULE], 'Name one shard with --shard.'],
  [['status', '--shard=eu', '--database=sqlite:a'], '--shard needs --module'],
  [['status', '--shard=eu,us', ...MODULE], 'status works on one shard at a time.'],
  [['status', '--shard=EU', ...MODULE], 'There is no shard "EU". Did you mean "eu"?'],
] as [string[], string][])('the command line refuses %s', async ([args, message]) => {
  expect(await run({}, ...args)).toEqual(failure(2, message));
});
