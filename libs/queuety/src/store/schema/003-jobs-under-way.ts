import type { Dialect } from '../driver.js';

/** Lets a job keep a limit between its runs, and gives the budgets that are never refilled a kind of their own. */
export function jobsUnderWay(dialect: Dialect, prefix: string): string[] {
  const limits = `\`${prefix}gates\``;
  return [
    `ALTER TABLE ${limits} ADD COLUMN holder_id ${dialect.columnTypes.bigint.type} NOT NULL DEFAULT 0`,
    `UPDATE ${limits} SET kind = 'spending' WHERE digest LIKE 'run:%' OR digest LIKE 'job:%'`,
  ];
}
