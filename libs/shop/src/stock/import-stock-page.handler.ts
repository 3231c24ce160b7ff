import { InjectRepository } from '@nestjs/typeorm';
import { type JobContext, type PayloadOf, QueuetyHandler } from 'queuety';
import type { Repository } from 'typeorm';
import { ImportStockPage } from '../contracts.js';
import { SupplierClient, supplierRateLimit } from '../supplier/supplier.client.js';
import { Product } from './product.entity.js';

@QueuetyHandler(ImportStockPage)
export class ImportStockPageHandler {
  constructor(
    @InjectRepository(Product) private readonly products: Repository<Product>,
    private readonly supplier: SupplierClient,
  ) {}

  middleware() {
    return [supplierRateLimit];
  }

  async handle({ page }: PayloadOf<typeof ImportStockPage>, { signal }: JobContext): Promise<void> {
    await this.products.upsert(await this.supplier.stock(page, signal), ['sku']);
  }
}
