import { type PayloadOf, QueuetyHandler } from 'queuety';
import { type Mail, RemindOfCart } from '../contracts.js';
import { Mailer } from '../mailer.js';

@QueuetyHandler(RemindOfCart)
export class CartReminderHandler {
  constructor(private readonly mailer: Mailer) {}

  handle({ email, skus }: PayloadOf<typeof RemindOfCart>): Promise<Mail> {
    return this.mailer.send({ to: email, subject: `Still in your cart: ${skus.join(', ')}` });
  }
}
