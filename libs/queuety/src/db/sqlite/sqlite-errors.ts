import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { DatabaseException, RowRefusedException } from '../../core/exceptions.js';
import { missingTable } from '../missing-table.js';

const BUSY_PATIENCE_MS = 20_000;

const ROW_ERRORS = /^SQLITE_(CONSTRAINT|TOOBIG|MISMATCH)/;
const REJECTIONS = /^SQLITE_(ERROR|NOTADB|CANTOPEN|PERM|AUTH)/;

/** Queuety's own library has SQLite's name for an error in `sqliteCodeName`, and an app's better-sqlite3 in `code`. */
function codeOf(error: unknown): string {
  const { sqliteCodeName, code } = error as { sqliteCodeName?: string; code?: string };
  return sqliteCodeName ?? code ?? '';
}

export function isBusy(error: unknown): boolean {
  return /^SQLITE_(BUSY|PROTOCOL)/.test(codeOf(error));
}

export function fromSqliteError(thrown: unknown, file: string): DatabaseException {
  const { message } = thrown as Error;
  const code = codeOf(thrown);
  const text = `The SQLite file ${file} cannot be used: ${message}`;
  if (ROW_ERRORS.test(code)) return new RowRefusedException(text, code);
  if (message.startsWith('no such table')) return missingTable(text, 'ER_NO_SUCH_TABLE');
  return new DatabaseException(text, REJECTIONS.test(code) ? 'refused' : 'unavailable', code || undefined);
}

/** SQLite's own busy wait would block the event loop, so it is switched off and the wait is done here. */
export async function whenFree<T>(file: string, work: () => T | Promise<T>): Promise<T> {
  const deadline = performance.now() + BUSY_PATIENCE_MS;
  for (;;) {
    try {
      return await work();
    } catch (error) {
      if (!isBusy(error) || performance.now() > deadline) throw fromSqliteError(error, file);
      await sleep(1 + Math.random() * 3);
    }
  }
}
