import { InjectRepository } from '@nestjs/typeorm';
import { type Handler, QueuetyHandler } from 'queuety';
import type { Repository } from 'typeorm';
import { type Mail, OrderPlaced } from '../contracts.js';
import { Mailer } from '../mailer.js';
import { Order } from './order.entity.js';

@QueuetyHandler('send_receipt', { on: OrderPlaced, queue: 'emails', maxAttempts: 5 })
export class SendReceiptHandler implements Handler<{ orderId: number }> {
  constructor(
    @InjectRepository(Order) private readonly orders: Repository<Order>,
    private readonly mailer: Mailer,
  ) {}

  async handle({ orderId }: { orderId: number }): Promise<Mail> {
    const { email, sku, quantity } = await this.orders.findOneByOrFail({ id: orderId });
    return this.mailer.send({ to: email, subject: `Receipt for order ${orderId}: ${quantity} x ${sku}` });
  }
}
