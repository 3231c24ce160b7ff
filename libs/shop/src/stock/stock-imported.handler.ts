import { InjectRepository } from '@nestjs/typeorm';
import { type PayloadOf, Queuety, QueuetyHandler } from 'queuety';
import type { Repository } from 'typeorm';
import { type Mail, StockImported } from '../contracts.js';
import { Mailer, SHOPKEEPER } from '../mailer.js';
import { Product } from './product.entity.js';

@QueuetyHandler(StockImported)
export class StockImportedHandler {
  constructor(
    @InjectRepository(Product) private readonly products: Repository<Product>,
    private readonly queuety: Queuety,
    private readonly mailer: Mailer,
  ) {}

  async handle({ batchId }: PayloadOf<typeof StockImported>): Promise<Mail> {
    const batch = await this.queuety.findBatch(batchId);
    const pages = `${batch?.completed} of ${batch?.total} pages`;
    const subject = `Stock imported: ${pages}, ${await this.products.count()} products`;
    return this.mailer.send({ to: SHOPKEEPER, subject });
  }
}
