import { MissingTableException } from '../core/exceptions.js';

// A boot checks the tables, so one that is missing afterwards has gone while the process was running.
const ADVICE =
  "One of Queuety's tables is gone. A schema tool such as MikroORM, drizzle-kit or Prisma may have dropped it (see " +
  "queuetyTables() in Queuety's docs), or a later release may have migrated the database. Restore the tables from a " +
  'backup. If all of them are gone, a restart or "queuety migrate" makes an empty queue.';

export const missingTable = (refusal: string, code: string): MissingTableException =>
  new MissingTableException(`${refusal}. ${ADVICE}`, code);
