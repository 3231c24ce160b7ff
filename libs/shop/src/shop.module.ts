import { Module } from '@nestjs/common';
import { TypeOrmModule, type TypeOrmModuleOptions } from '@nestjs/typeorm';
import Libsql from 'libsql';
import { QueuetyModule } from 'queuety';
import { CartReminderHandler } from './carts/cart-reminder.handler.js';
import { Mailer } from './mailer.js';
import { EmbedChunkHandler } from './manuals/embed-chunk.handler.js';
import { Manuals } from './manuals/manuals.js';
import { PublishManualHandler } from './manuals/publish-manual.handler.js';
import { Order } from './orders/order.entity.js';
import { OrdersService } from './orders/orders.service.js';
import { SalesReportHandler } from './orders/sales-report.handler.js';
import { SendReceiptHandler } from './orders/send-receipt.handler.js';
import { Product } from './stock/product.entity.js';
import { StockImportedHandler } from './stock/stock-imported.handler.js';
import { StockService } from './stock/stock.service.js';
import { SupplierClient } from './supplier/supplier.client.js';

const entities = [Order, Product];

function database(): TypeOrmModuleOptions {
  const url = process.env.SHOP_DATABASE_URL ?? 'sqlite:shop.sqlite';
  // A real shop would have migrations in place of `synchronize`.
  const tables = { entities, synchronize: true };
  // libsql has the API of better-sqlite3, and installs without a compiler.
  return url.startsWith('sqlite:')
    ? {
        ...tables,
        type: 'better-sqlite3',
        driver: Libsql,
        database: url.slice('sqlite:'.length),
        enableWAL: true,
      }
    : { ...tables, type: url.startsWith('postgres') ? 'postgres' : 'mysql', url };
}

/** Both apps import this: the API dispatches the jobs, and the worker runs them. */
@Module({
  imports: [
    TypeOrmModule.forRootAsync({ useFactory: database }),
    TypeOrmModule.forFeature(entities),
    // With no options, the jobs are kept in the shop's own database server, or else in queuety.sqlite.
    QueuetyModule.forRoot(),
  ],
  providers: [
    Mailer,
    Manuals,
    OrdersService,
    StockService,
    SupplierClient,
    CartReminderHandler,
    EmbedChunkHandler,
    PublishManualHandler,
    SalesReportHandler,
    SendReceiptHandler,
    StockImportedHandler,
  ],
  exports: [OrdersService, StockService],
})
export class ShopModule {}
