import { Inject } from '@nestjs/common';
import { InjectRepository } from '@nestjs/typeorm';
import { Dispatchable, Job, type JobContext, QueuetyJob } from 'queuety';
import type { Repository } from 'typeorm';
import { SupplierClient, supplierRateLimit } from '../supplier/supplier.client.js';
import { Product } from './product.entity.js';

@QueuetyJob('import_stock_page', { queue: 'supplier', timeout: '30s' })
export class ImportStockPageJob extends Dispatchable(Job) {
  @Inject() private readonly supplier!: SupplierClient;
  @InjectRepository(Product) private readonly products!: Repository<Product>;

  constructor(readonly page: number) {
    super();
  }

  middleware() {
    return [supplierRateLimit];
  }

  async handle({ signal }: JobContext): Promise<void> {
    await this.products.upsert(await this.supplier.stock(this.page, signal), ['sku']);
  }
}
