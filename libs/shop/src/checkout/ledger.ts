import { Injectable } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import type { Repository } from 'typeorm';
import { LedgerEntry } from './ledger-entry.entity.js';

/** Stands in for a warehouse, a payment service and a carrier. As they do, it acts once for each idempotency key. */
@Injectable()
export class Ledger {
  constructor(@InjectRepository(LedgerEntry) private readonly entries: Repository<LedgerEntry>) {}

  /** Returns the action's reference, which is the same if the call is repeated. */
  async record(checkoutId: number, action: string, idempotencyKey: string): Promise<string> {
    const entry = { checkoutId, action, idempotencyKey };
    await this.entries.createQueryBuilder().insert().values(entry).orIgnore().updateEntity(false).execute();
    return `#${(await this.entries.findOneByOrFail({ idempotencyKey })).id}`;
  }
}
