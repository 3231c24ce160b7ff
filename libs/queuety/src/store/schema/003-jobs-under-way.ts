import type { Dialect } from '../driver.js';

/** Lets a job keep a limit between its runs, and gives the budgets that are never refilled a kind of their own. */
export function jobsUnderWay(dialect: Dialect, prefix: string): string[] {
  const limits = `\`${prefix}gates\``;
  const jobs = `\`${prefix}jobs\``;
  const isKeyless = `state < 5 AND awaits IS NOT NULL AND permits IS NULL AND options LIKE '%"debounced":true%'`;
  return [
    `ALTER TABLE ${limits} ADD COLUMN holder_id ${dialect.columnTypes.bigint.type} NOT NULL DEFAULT 0`,
    `UPDATE ${limits} SET kind = 'spending' WHERE digest LIKE 'run:%' OR digest LIKE 'job:%'`,
    // A debounced workflow that waits does not hold its key yet. It is replayed at once, which takes the key, and then
    // waits as before. Otherwise a job with a newer payload could run first.
    `UPDATE ${jobs} SET wait_list = 'time', wait_order = started_at, available_at = started_at WHERE state = 1 AND ${isKeyless}`,
    // If that job has started already, the older one is cancelled instead, as the release that stored it would have done.
    // DISTINCT makes MySQL copy the subquery's rows, without which it refuses to read the table that it updates.
    `UPDATE ${jobs} SET awaits = NULL WHERE ${isKeyless} AND id IN (SELECT job_id FROM (` +
      `SELECT DISTINCT job_id FROM \`${prefix}replacements\` LEFT JOIN ${jobs} ON id = successor_id ` +
      'WHERE id IS NULL OR started_at > 0) AS overtaken)',
  ];
}
