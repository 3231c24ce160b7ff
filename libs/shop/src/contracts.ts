import { defineEvent, defineJob } from 'queuety';

// All that the API knows of the worker's jobs: their names, their types, and the config that a dispatch needs.

export interface Mail {
  to: string;
  subject: string;
}

export const OrderPlaced = defineEvent<{ orderId: number }>('order.placed');

export const ApplyPayment = defineJob<{ orderId: number }, Mail>('apply_payment', {
  tags: ({ orderId }) => [`order:${orderId}`],
});

export const RemindOfCart = defineJob<{ email: string; skus: string[] }, Mail>('cart_reminder', {
  queue: 'emails',
});

export const ImportStockPage = defineJob<{ page: number }, void>('import_stock_page', {
  queue: 'supplier',
  timeout: '30s',
});

/** The callback of a batch. Queuety adds `batchId` to its payload. */
export const StockImported = defineJob<{ batchId: number }, Mail>('stock_imported', { queue: 'emails' });

export const PublishManual = defineJob<
  { sku: string; text: string },
  { path: string; by: string } | 'expired'
>('publish_manual');

export const ManualApproved = defineEvent<{ by: string }>('approval');

export const Checkout = defineJob<{ sku: string; quantity: number }, { parcel: string }>('checkout');

export const ParcelPacked = defineEvent<void>('packed');

export const AnswerQuestion = defineJob<{ question: string }, string>('answer_question');

/** What the assistant emits. Each chunk names its step, so that a reader knows which text a retry replaces. */
export interface AnswerChunk {
  step: 'plan' | 'answer';
  text: string;
}
