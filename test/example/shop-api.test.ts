import { readFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { NestFactory } from '@nestjs/core';
import { Queuety } from 'queuety';
import { DataSource } from 'typeorm';
import ts from 'typescript';
import { afterEach, expect, onTestFinished, test, vi } from 'vitest';
import { ApiModule } from '../../apps/api/src/api.module.js';
import { WorkerModule } from '../../libs/shop/src/worker.module.js';
import { onEveryEngine, onEveryServer, onSqlite } from '../support/engines.js';

const ORDER = { email: 'customer@example.com', sku: 'mug', quantity: 2 };

afterEach(() => vi.unstubAllEnvs());

async function openShop({ url, engine }, password?: string) {
  vi.stubEnv('SHOP_DATABASE_URL', url);
  vi.stubEnv('QUEUETY_DATABASE_URL', engine === 'sqlite' ? `${url}.jobs` : undefined);
  vi.stubEnv('SHOP_ADMIN_PASSWORD', password);
  const app = await NestFactory.create(ApiModule, { logger: false, abortOnError: false });
  onTestFinished(() => app.close());
  await app.listen(0, '127.0.0.1');
  const base = await app.getUrl();
  const queuety = app.get(Queuety);
  const dataSource = app.get(DataSource);
  const send = (method: string, path: string, body) =>
    fetch(base + path, {
      method,
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body),
    });
  return {
    queuety,
    send,
    /** Boots the worker's app, which runs jobs only when the test flushes it. */
    async bootWorker() {
      const worker = await NestFactory.createApplicationContext(WorkerModule, {
        logger: false,
        abortOnError: false,
      });
      onTestFinished(() => worker.close());
      return worker.get(Queuety);
    },
    dataSource,
    order: (body) => send('POST', '/orders', body),
    statusOf: async (path: string, login?: string) =>
      (await fetch(base + path, { headers: login ? { authorization: `Basic ${btoa(login)}` } : {} })).status,
    stored: async () => ({
      orders: await dataSource.manager.count('shop_orders'),
      jobs: (await queuety.list()).items.map(({ handler }) => handler),
    }),
  };
}

onEveryServer('an order and its jobs', (database) => {
  test('appear together, at the commit', async () => {
    const shop = await openShop(database);
    const worker = await shop.bootWorker();
    let beforeCommit;
    shop.dataSource.subscribers.push({
      beforeTransactionCommit: async () => void (beforeCommit = await shop.stored()),
    });
    const { id } = await (await shop.order(ORDER)).json();
    expect(beforeCommit).toEqual({ orders: 0, jobs: [] });
    expect(await shop.stored()).toEqual({
      orders: 1,
      jobs: ['send_receipt', 'order_from_supplier', 'award_points'],
    });

    await worker.flush({ queues: ['emails'] });
    const [receipt] = (await shop.queuety.list({ handler: 'send_receipt' })).items;
    expect(receipt.result).toEqual({ to: ORDER.email, subject: `Receipt for order ${id}: 2 x mug` });
  });

  test('are both gone when the commit fails', async () => {
    const shop = await openShop(database);
    await shop.bootWorker();
    const beforeTransactionCommit = vi.fn().mockRejectedValue(new Error('No commit'));
    shop.dataSource.subscribers.push({ beforeTransactionCommit });
    expect((await shop.order(ORDER)).status).toBe(500);
    expect(beforeTransactionCommit).toHaveBeenCalledOnce();
    expect(await shop.stored()).toEqual({ orders: 0, jobs: [] });
  });
});

onEveryEngine('the shop', (database) => {
  test('runs a webhook once, however often it is delivered', async () => {
    const shop = await openShop(database);
    const worker = await shop.bootWorker();
    const { id: orderId } = await (await shop.order(ORDER)).json();
    const outcomes = [];
    for (const _delivery of [1, 2]) {
      outcomes.push(await (await shop.send('POST', '/webhooks/payments', { id: 'evt_1', orderId })).json());
      await worker.flush({ queues: ['default'] });
    }
    expect(outcomes).toEqual([true, false].map((isNew) => ({ id: outcomes[0].id, isNew })));
    const jobs = await shop.queuety.list({ tag: `order:${orderId}`, status: 'completed', order: 'oldest' });
    expect(jobs.items.map(({ handler }) => handler)).toEqual(['award_points', 'apply_payment']);
  });

  test("cancels the buyer's reminder, and nobody else's", async () => {
    const shop = await openShop(database);
    await shop.bootWorker();
    for (const email of [ORDER.email, `other-${ORDER.email}`])
      await shop.send('PUT', '/cart', { email, skus: ['mug'] });
    await shop.order(ORDER);
    const { items } = await shop.queuety.list({ handler: 'cart_reminder', order: 'oldest' });
    expect(items.map(({ status }) => status)).toEqual(['cancelled', 'pending']);
  });

  test('has a scheduled method', async () => {
    const worker = await (await openShop(database)).bootWorker();
    await worker.flush({ queues: ['default'] });
    const id = await worker.runSchedule('Accounts.reportSales');
    await worker.flush({ queues: ['default'] });
    expect(await worker.result(id)).toMatchObject({ subject: 'Orders so far: 0' });
  });
});

test('The API of the shop imports no handler', () => {
  const { options } = ts.getParsedCommandLineOfConfigFile('tsconfig.json', {}, ts.sys as any)!;
  const files = new Set(['apps/api/src/main.ts']);
  for (const file of files) {
    const source = readFileSync(file, 'utf8');
    expect(source, file).not.toMatch(/@Queuety(Handler|Job|Schedule)/);
    for (const { fileName } of ts.preProcessFile(source).importedFiles)
      if (/^(\.|@app\/)/.test(fileName))
        files.add(
          ts.resolveModuleName(fileName, resolve(file), options, ts.sys).resolvedModule!.resolvedFileName,
        );
  }
  expect(files).toContain(resolve('libs/shop/src/contracts.ts'));
});

onSqlite('the shop', (database) => {
  test('takes no order before its subscribers are known', async () => {
    const shop = await openShop(database);
    expect((await shop.order(ORDER)).status).toBe(503);
    expect(await shop.stored()).toEqual({ orders: 0, jobs: [] });
  });

  test.for([
    [{ ...ORDER, email: 'nobody' }, 'email must be'],
    [{ ...ORDER, sku: '' }, 'sku must be'],
    [{ ...ORDER, quantity: 1.5 }, 'quantity must be'],
    [undefined, 'email must be'],
  ])('refuses the order %j and stores nothing', async ([body, message]) => {
    const shop = await openShop(database);
    expect(await (await shop.order(body)).json()).toMatchObject({
      statusCode: 400,
      message: expect.stringContaining(message),
    });
    expect(await shop.stored()).toEqual({ orders: 0, jobs: [] });
  });

  test.for(['/queues', '/admin/jobs'])('opens %s only for the password', async (path) => {
    const shop = await openShop(database, 'right');
    expect(await shop.statusOf(path)).toBe(401);
    expect(await shop.statusOf(path, 'admin:wrong')).toBe(401);
    expect(await shop.statusOf(path, 'admin:right')).toBe(200);
  });

  test('keeps the dashboard closed when no password is set', async () => {
    const shop = await openShop(database);
    expect(await shop.statusOf('/queues', 'admin:')).toBe(403);
    expect(await shop.statusOf('/queues', 'admin:undefined')).toBe(403);
  });
});
