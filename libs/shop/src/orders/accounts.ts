import { Injectable } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { type PayloadOf, QueuetyHandler, QueuetySchedule } from 'queuety';
import type { Repository } from 'typeorm';
import { ApplyPayment, type Mail, OrderPlaced } from '../contracts.js';
import { Mailer, SHOPKEEPER } from '../mailer.js';
import { Order } from './order.entity.js';

const POINTS_PER_ITEM = 10;

/** An ordinary provider, whose methods are handlers. */
@Injectable()
export class Accounts {
  constructor(
    @InjectRepository(Order) private readonly orders: Repository<Order>,
    private readonly mailer: Mailer,
  ) {}

  @QueuetyHandler('award_points', { on: OrderPlaced })
  async awardPoints({ orderId }: PayloadOf<typeof OrderPlaced>): Promise<Mail> {
    const { email, quantity } = await this.orders.findOneByOrFail({ id: orderId });
    return this.mailer.send({ to: email, subject: `You have earned ${quantity * POINTS_PER_ITEM} points` });
  }

  @QueuetyHandler(ApplyPayment)
  async applyPayment({ orderId }: PayloadOf<typeof ApplyPayment>): Promise<Mail> {
    const { email } = await this.orders.findOneByOrFail({ id: orderId });
    return this.mailer.send({ to: email, subject: `Thank you for paying order ${orderId}` });
  }

  // Often enough to watch. A real shop would write { cron: '0 6 * * *', timeZone: 'Europe/Berlin' }.
  @QueuetySchedule({ every: '5s', overlap: 'skip' })
  async reportSales(): Promise<Mail> {
    return this.mailer.send({ to: SHOPKEEPER, subject: `Orders so far: ${await this.orders.count()}` });
  }
}
