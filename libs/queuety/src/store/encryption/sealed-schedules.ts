import { isSealed, type Vault } from '../../core/vault.js';
import type { ScheduleRow } from '../schema/entities.js';
import { parseStored } from '../schema/stored-json.js';
import { placeOf } from './sealed-jobs.js';

type Schedule = Pick<ScheduleRow, 'name' | 'payload'> & Partial<Pick<ScheduleRow, 'tags' | 'jobOptions'>>;

const withTags = ({ tags }: Schedule, change: (tag: string) => string): string | null =>
  tags ? JSON.stringify((parseStored(tags) as string[]).map(change)) : null;

export const sealSchedule = <Row extends Schedule>(vault: Vault, row: Row): Row => ({
  ...row,
  payload: vault.seal(row.payload, placeOf.schedule(row.name)),
  tags: withTags(row, (tag) => vault.hide(tag)),
  jobOptions: row.jobOptions ? vault.seal(row.jobOptions, placeOf.scheduleOptions(row.name)) : null,
});

export const openSchedule = <Row extends Schedule>(vault: Vault, row: Row): Row => ({
  ...row,
  payload: vault.open(row.payload, placeOf.schedule(row.name)),
  tags: withTags(row, (tag) => (isSealed(row.payload) ? vault.reveal(tag) : tag)),
  jobOptions: row.jobOptions ? vault.open(row.jobOptions, placeOf.scheduleOptions(row.name)) : null,
});
