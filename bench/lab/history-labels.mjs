// Gives every job of the history a unique key and a tag.
import { uniqueDigest } from '../../dist/esm/core/job-keys.js';
import { tagDigest } from '../../dist/esm/store/jobs/tags.js';
import { range } from '../statistics.mjs';

export const LOOKUPS = 100;
export const JOBS_PER_USER = 20;
/** One job in this many also has the tag of the largest tenant. */
export const TENANT_EVERY = 20;
export const TENANT_TAG = 'tenant:1';

/** The letters of a digest, in the order of their bytes. */
const LETTERS = '-0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ_abcdefghijklmnopqrstuvwxyz';

/**
 * Stands in for the digests that are never looked up. Real digests would take an hour to insert, in their random order.
 * These rise with `seq`, and spread as evenly over the index.
 */
function fillerOf(count) {
  const letter = (place) =>
    `SUBSTR('${LETTERS}', CAST(FLOOR(seq * ${64 ** place} / ${count + 1}) AS INTEGER) % 64 + 1, 1)`;
  return `CONCAT(${letter(1)}, ${letter(2)}, ${letter(3)}, LPAD(CONCAT(seq), 19, '0'))`;
}

/** The jobs that are looked up lie all over the history. MariaDB leaves gaps in the ids, and `offset` keeps apart the jobs after one gap. */
const jobIdOf = (count, number, offset = 0) =>
  `(SELECT id FROM queuety_jobs WHERE id > ${(number * 7_919_003) % (count - JOBS_PER_USER)} ORDER BY id LIMIT 1 OFFSET ${offset})`;

export const keyOf = (at) => ({ handler: 'webhook', key: `event:${at}` });

export const userTagOf = (at) => `user:${at}`;

/** Returns a function that takes the keys and tags away again. */
export async function labelHistory({ query, numbers, settle, count }) {
  const insert = (table, rows) => query(`INSERT INTO queuety_${table} (digest, job_id) ${rows}`);
  const valuesOf = (rows) => `VALUES ${rows.map(([digest, id]) => `('${digest}', ${id})`)}`;
  for (const table of ['keys', 'tags'])
    await insert(table, `SELECT ${fillerOf(count)}, seq FROM ${numbers(1, count)}`);
  await insert(
    'tags',
    `SELECT '${tagDigest(TENANT_TAG)}', seq * ${TENANT_EVERY} FROM ${numbers(1, Math.floor(count / TENANT_EVERY))}`,
  );
  await insert('keys', valuesOf(range(LOOKUPS).map((at) => [uniqueDigest(keyOf(at)), jobIdOf(count, at)])));
  const tagged = range(LOOKUPS * JOBS_PER_USER).map((at) => [
    tagDigest(userTagOf(at % LOOKUPS)),
    jobIdOf(count, LOOKUPS + at, Math.floor(at / LOOKUPS)),
  ]);
  await insert('tags', valuesOf(tagged));
  await settle();
  return async () => {
    for (const table of ['keys', 'tags']) await query(`TRUNCATE TABLE queuety_${table}`);
  };
}
