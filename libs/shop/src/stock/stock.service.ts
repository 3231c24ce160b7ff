import { Injectable } from '@nestjs/common';
import { Queuety } from 'queuety';
import { ImportStockPage, StockImported } from '../contracts.js';

const CATALOG_PAGES = 20;

@Injectable()
export class StockService {
  constructor(private readonly queuety: Queuety) {}

  /** Gives the id of the batch. */
  startImport(): Promise<number> {
    const pages = Array.from({ length: CATALOG_PAGES }, (_, index) => ({
      handler: ImportStockPage,
      payload: { page: index + 1 },
    }));
    return this.queuety.createBatch(pages).allowFailures().onFinish(StockImported).dispatch();
  }
}
