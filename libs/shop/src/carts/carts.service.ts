import { Injectable } from '@nestjs/common';
import { JobNotFoundException, JobStatusException, Queuety } from 'queuety';
import { RemindOfCart } from '../contracts.js';

/** How long a cart lies untouched before its owner is reminded. A real shop would wait a day. */
const REMINDER_DELAY = '3s';

@Injectable()
export class CartsService {
  constructor(private readonly queuety: Queuety) {}

  /** However often the cart changes, its owner gets one reminder, of its last state. Returns the reminder's id. */
  async change(email: string, skus: string[]): Promise<number> {
    return this.queuety.dispatch(RemindOfCart, { email, skus }).debounce(email, REMINDER_DELAY);
  }

  /** The debounce key names the reminder, so the shop stores no job id. */
  async empty(email: string): Promise<void> {
    try {
      await this.queuety.cancel({ handler: RemindOfCart, key: email });
    } catch (error) {
      // The customer has no reminder, or it has been sent.
      if (!(error instanceof JobNotFoundException || error instanceof JobStatusException)) throw error;
    }
  }
}
