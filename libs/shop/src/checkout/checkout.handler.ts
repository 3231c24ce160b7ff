import { type JobContext, type PayloadOf, QueuetyHandler } from 'queuety';
import { Checkout, ParcelPacked } from '../contracts.js';
import { Ledger } from './ledger.js';

/** If the job is cancelled or buried, a worker refunds the charge and then releases the stock. */
@QueuetyHandler(Checkout)
export class CheckoutHandler {
  constructor(private readonly ledger: Ledger) {}

  async handle(
    { sku, quantity }: PayloadOf<typeof Checkout>,
    context: JobContext,
  ): Promise<{ parcel: string }> {
    const record = (action: string, key: string): Promise<string> =>
      this.ledger.record(context.id, action, key);

    await context.step('reserve', ({ key }) => record(`reserve ${quantity} x ${sku}`, key), {
      undo: (reservation, { key }) => record(`release ${reservation}`, key),
    });
    await context.step('charge', ({ key }) => record('charge', key), {
      undo: (charge, { key }) => record(`refund ${charge}`, key),
    });
    await context.waitFor(ParcelPacked);
    return { parcel: await context.step('ship', ({ key }) => record('ship', key), { maxAttempts: 5 }) };
  }
}
