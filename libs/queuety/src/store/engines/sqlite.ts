import { upsertRows } from '../../db/rows.js';
import { NOTHING, sql } from '../../db/sql.js';
import { CHUNKS, JOBS, KEYS } from '../schema/entities.js';
import { State } from '../schema/job-state.js';
import { endByRoute } from './end-by-route.js';
import { gapsBetweenQueues, namesAfter } from './queue-ranges.js';
import { sqliteClaim } from './sqlite-claim.js';
import type { EngineStatements } from './statements.js';

export const SQLITE: EngineStatements = {
  claim: sqliteClaim,

  endAndCount: (session, ending) => endByRoute(session, ending, sql`changes()`),

  // A transaction has the whole database to itself.
  async lockKeys(session, digests) {
    upsertRows(
      session,
      KEYS,
      digests.map((digest) => ({ digest, jobId: 0 })),
      [],
    );
    return session.all(sql`SELECT ${KEYS.columns} FROM ${KEYS} WHERE digest IN (${digests})`);
  },

  selectChunks: (cursors) => sql`
    SELECT ${CHUNKS.columns}
    FROM (VALUES ${cursors.map(({ jobId, afterSeq }) => sql`(${jobId}, ${afterSeq})`)}) AS wanted CROSS JOIN ${CHUNKS}
    WHERE job_id = wanted.column1 AND last_seq > wanted.column2`,

  // CROSS JOIN keeps the gaps in the outer loop.
  findReady(search) {
    const { wanted, handlers, only, after, free, limit } = search;
    const gaps = gapsBetweenQueues(search).map(({ start, end }) => sql`(${start}, ${end})`);
    return sql`
      SELECT ${wanted} FROM ${only ? NOTHING : sql`(VALUES ${gaps}) AS gaps CROSS JOIN`} ${JOBS.by('handler')}
      WHERE state = ${State.Ready} AND handler IN (${handlers}) AND ${free}
        AND ${only ? sql`queue IN (${namesAfter(only, after)})` : sql`queue > gaps.column1 AND queue < gaps.column2`}
      LIMIT ${limit}`;
  },
};
