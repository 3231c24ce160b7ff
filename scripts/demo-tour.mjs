// Uses the example shop over HTTP, tells what happens, and fails if that is not what should happen.
import assert from 'node:assert/strict';
import { createInterface } from 'node:readline';
import { Readable } from 'node:stream';

const heading = (text) => console.log(`\n${text}`);
const say = (text) => console.log(`  ${text}`);

export function shopAt(url, password, apps) {
  const headers = { authorization: `Basic ${btoa(`admin:${password}`)}`, 'content-type': 'application/json' };
  async function call(method, path, body) {
    const response = await fetch(url + path, {
      method,
      headers,
      ...(body && { body: JSON.stringify(body) }),
    });
    assert.ok(response.ok, `${method} ${path} answered ${response.status}`);
    return response.json();
  }
  const get = (path) => call('GET', path);
  /** Waits for the oldest such job to end. */
  const ended = (handler, matches = () => true) =>
    apps.until(`a ${handler} job`, async () => {
      const job = (await get('/admin/jobs')).findLast((each) => each.handler === handler && matches(each));
      return job?.finishedAt && job;
    });
  return { url, headers, call, get, ended, apps, until: (what, look) => apps.until(what, look) };
}

function show({ id, handler, status, attempts, errors, result }) {
  const name = `job ${id} ${handler}`.padEnd(27);
  for (const { attempt, message } of errors) say(`${name} attempt ${attempt} failed: ${message}`);
  say(`${name} ${status} on attempt ${attempts}${result ? `: "${result.subject}"` : ''}`);
}

async function placeOrder(shop, sku, expected) {
  const { id } = await shop.call('POST', '/orders', { email: 'customer@example.com', sku, quantity: 2 });
  const ofThisOrder = ({ payload }) => payload.orderId === id;
  for (const subscriber of ['send_receipt', 'award_points']) {
    const job = await shop.ended(subscriber, ofThisOrder);
    show(job);
    assert.equal(job.status, 'completed');
  }

  const supply = await shop.ended('order_from_supplier', ofThisOrder);
  show(supply);
  const order = await shop.until(`order ${id} to move on`, async () => {
    const { status } = await shop.get(`/orders/${id}`);
    return status !== 'placed' && status;
  });
  say(`order ${id} is now ${order}`);
  assert.deepEqual({ job: supply.status, attempts: supply.attempts, order }, expected);
  return id;
}

async function deliverWebhook(shop, orderId) {
  heading('A webhook that is delivered again after its job has completed: it runs once');
  const deliver = () => shop.call('POST', '/webhooks/payments', { id: 'evt_1', orderId });
  const { id } = await deliver();
  show(await shop.ended('apply_payment'));
  const repeat = await deliver();
  say(`the second delivery gives ${JSON.stringify(repeat)}`);
  assert.deepEqual(repeat, { id, isNew: false });
}

async function checkOut(shop) {
  heading('A customer fills a cart and then orders: the reminder is cancelled by its key');
  const email = 'buyer@example.com';
  const { reminderId } = await shop.call('PUT', '/cart', { email, skus: ['mug'] });
  await shop.call('POST', '/orders', { email, sku: 'mug' });
  const { status } = await shop.ended('cart_reminder', ({ id }) => id === reminderId);
  say(`the reminder, job ${reminderId}, is ${status}`);
  assert.equal(status, 'cancelled');
}

async function importStock(shop) {
  heading('A stock import: a tracked batch, paced by a rate limit');
  const { batchId } = await shop.call('PUT', '/admin/stock');
  let shown;
  const batch = await shop.until('the batch', async () => {
    const now = await shop.get(`/admin/batches/${batchId}`);
    if (now.completed !== shown) say(`batch ${batchId}: ${(shown = now.completed)} of ${now.total} pages`);
    return now.finishedAt && now;
  });
  assert.equal(batch.completed, batch.total);
  const callback = await shop.ended('stock_imported');
  show(callback);
  assert.equal(callback.status, 'completed');

  const { admitted, refused } = await shop.get('/supplier/usage');
  say(`the supplier took ${admitted} calls, and answered 429 to ${refused}`);
  assert.equal(refused, 0);

  const burst = Array.from({ length: batch.total }, () => fetch(`${shop.url}/supplier/stock/1`));
  const turnedAway = (await Promise.all(burst)).filter(({ status }) => status === 429).length;
  say(`for comparison, ${burst.length} calls made without the queue: 429 to ${turnedAway}`);
  assert.ok(turnedAway > 0, 'The supplier enforces no quota.');
}

async function changeCart(shop) {
  heading('Three quick changes to a cart: debounce leaves one reminder');
  const skus = [];
  const reminders = new Set();
  for (const sku of ['mug', 'kettle', 'teapot']) {
    skus.push(sku);
    const { reminderId } = await shop.call('PUT', '/cart', { email: 'visitor@example.com', skus });
    say(`added a ${sku}: the reminder is job ${reminderId}`);
    reminders.add(reminderId);
  }
  const reminder = await shop.ended('cart_reminder');
  show(reminder);
  assert.deepEqual([...reminders], [reminder.id]);
  assert.deepEqual([reminder.status, reminder.payload.skus], ['completed', skus]);
}

async function watchSchedule(shop) {
  heading('Meanwhile, a scheduled method');
  const first = await shop.ended('Accounts.reportSales');
  const second = await shop.ended('Accounts.reportSales', ({ id }) => id > first.id);
  for (const report of [first, second]) {
    show(report);
    assert.equal(report.status, 'completed');
  }
}

/** Yields the data of a stream of server-sent events. */
async function* streamOf({ url, headers }, path) {
  const { body } = await fetch(url + path, { headers });
  for await (const line of createInterface(Readable.fromWeb(body)))
    if (line.startsWith('data: ')) yield JSON.parse(line.slice(6));
}

async function publishManual(shop) {
  heading('A workflow for a manual: split, embed under a quota, merge, wait for approval, publish');
  const text = 'Fill it. Close the lid. Press the switch. Wait for the click. Pour.';
  const { jobId } = await shop.call('PUT', '/admin/manuals', { sku: 'kettle', text });
  const path = `/admin/manuals/${jobId}`;
  await shop.until('the merge to begin', () => shop.apps.logs.includes('Began to merge'));
  say('kill -9 of the worker while it merges. A new one starts, and takes the job back after 8 seconds');
  await shop.apps.crash('worker');

  let approving;
  for await (const { status, waitingFor, progress } of streamOf(shop, `${path}/progress`)) {
    say(
      `the stream says: ${status}${waitingFor ? `, waiting for ${waitingFor}` : ''}${progress ? `, ${progress.indexed} chunks indexed` : ''}`,
    );
    if (waitingFor === 'event')
      approving ??= shop.call('PUT', `${path}/approval`, { by: 'editor@example.com' });
  }
  const result = await approving;
  say(`the approval was answered with the job's result: ${JSON.stringify(result)}`);
  assert.deepEqual(result, { path: '/manuals/kettle', by: 'editor@example.com' });

  const steps = await shop.get(`${path}/steps`);
  say(`its steps: ${steps.map(({ name, status }) => `${name} ${status}`).join(', ')}`);
  const countOf = (line) => shop.apps.logs.split(line).length - 1;
  const runs = ['split', 'merge', 'publish'].map((step) => [step, countOf(`Finished: ${step}`)]);
  const children = (await shop.get('/admin/jobs')).filter(({ parentId }) => parentId === jobId);
  say(
    `finished runs: ${runs.map((run) => run.join(' ')).join(', ')}, and ${children.length} children for 5 chunks`,
  );
  assert.deepEqual([countOf('Began to split'), countOf('Began to publish'), children.length], [1, 1, 5]);
}

async function checkDashboard({ url, headers }) {
  assert.equal((await fetch(`${url}/queues`)).status, 401, 'The dashboard is open without a password.');
  assert.equal((await fetch(`${url}/queues`, { headers })).status, 200, 'The dashboard does not answer.');
}

export async function tour(shop) {
  heading('An order for mugs: one event, and a job for each of its three subscribers');
  const orderId = await placeOrder(shop, 'mug', { job: 'completed', attempts: 1, order: 'ordered' });
  heading('An order for kettles: the supplier fails once, and the job is retried');
  await placeOrder(shop, 'kettle', { job: 'completed', attempts: 2, order: 'ordered' });
  heading('An order for lamps: the supplier keeps failing, and the job is buried');
  await placeOrder(shop, 'lamp', { job: 'buried', attempts: 3, order: 'on-hold' });
  await deliverWebhook(shop, orderId);
  await importStock(shop);
  await changeCart(shop);
  await checkOut(shop);
  await watchSchedule(shop);
  await publishManual(shop);
  await checkDashboard(shop);
}
