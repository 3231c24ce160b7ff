import { Module } from '@nestjs/common';
import { TypeOrmModule, type TypeOrmModuleOptions } from '@nestjs/typeorm';
import Libsql from 'libsql';
import { QueuetyModule } from 'queuety';
import { CartsService } from './carts/carts.service.js';
import { LedgerEntry } from './checkout/ledger-entry.entity.js';
import { Order } from './orders/order.entity.js';
import { OrdersService } from './orders/orders.service.js';
import { Product } from './stock/product.entity.js';
import { StockService } from './stock/stock.service.js';

const entities = [LedgerEntry, Order, Product];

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

/** Both apps import this. It has the database, the queue and the services that dispatch, but no handler. */
@Module({
  imports: [
    TypeOrmModule.forRootAsync({ useFactory: database }),
    TypeOrmModule.forFeature(entities),
    // With no options, the jobs are kept in the shop's own database server, or else in queuety.sqlite.
    QueuetyModule.forRoot(),
  ],
  providers: [CartsService, OrdersService, StockService],
  exports: [TypeOrmModule, CartsService, OrdersService, StockService],
})
export class ShopModule {}
