import { Module } from '@nestjs/common';
import { QueuetyModule } from 'queuety';
import { AnswerQuestionHandler } from './assistant/answer-question.handler.js';
import { Model } from './assistant/model.js';
import { CartReminderHandler } from './carts/cart-reminder.handler.js';
import { CheckoutHandler } from './checkout/checkout.handler.js';
import { Ledger } from './checkout/ledger.js';
import { Mailer } from './mailer.js';
import { EmbedChunkHandler } from './manuals/embed-chunk.handler.js';
import { Manuals } from './manuals/manuals.js';
import { PublishManualHandler } from './manuals/publish-manual.handler.js';
import { Accounts } from './orders/accounts.js';
import { OrderFromSupplierJob } from './orders/order-from-supplier.job.js';
import { SendReceiptHandler } from './orders/send-receipt.handler.js';
import { ShopModule } from './shop.module.js';
import { ImportStockPageHandler } from './stock/import-stock-page.handler.js';
import { StockImportedHandler } from './stock/stock-imported.handler.js';
import { SupplierClient } from './supplier/supplier.client.js';

/** Only the worker imports this. */
@Module({
  imports: [ShopModule, QueuetyModule.forFeature([OrderFromSupplierJob])],
  providers: [
    Ledger,
    Mailer,
    Manuals,
    Model,
    SupplierClient,
    Accounts,
    AnswerQuestionHandler,
    CartReminderHandler,
    CheckoutHandler,
    EmbedChunkHandler,
    ImportStockPageHandler,
    PublishManualHandler,
    SendReceiptHandler,
    StockImportedHandler,
  ],
})
export class WorkerModule {}
