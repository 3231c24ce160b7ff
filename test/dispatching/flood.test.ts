import { expect, it } from 'vitest';
import { onEveryEngine, onSqlite } from '../support/engines.js';
import { start } from '../support/processes.js';

async function flood(database, kind: string) {
  const env = { NODE_OPTIONS: '--max-old-space-size=400' };
  const app = start(new URL('flood.mjs', import.meta.url), { args: [database.url, kind], env });
  expect(await app.exited).toMatchObject({ code: 0 });
  return app.records[0];
}

// These are refused before anything is sent to the database.
onSqlite('under a heap of 400 MiB', (database) => {
  it.each(['batch', 'chain'])('a %s of 5,000 jobs that share 200 KB is refused whole', async (kind) => {
    const { error, pending } = await flood(database, kind);
    expect([error, pending]).toEqual([expect.stringMatching(/^InvalidInputException: \w+ is too large/), 0]);
  });
});

onEveryEngine('under a heap of 400 MiB', (database) => {
  it.each(['small', 'large'])('each of a flood of %s dispatches is stored or refused', async (kind) => {
    const { sent, refused, pending, errors } = await flood(database, kind);
    expect(pending + refused).toBe(sent);
    expect(Math.min(pending, refused)).toBeGreaterThan(100);
    expect(errors[0]).toContain('Too many dispatches are waiting');
    expect(errors.length).toBeLessThan(refused / 10);
  });
});
