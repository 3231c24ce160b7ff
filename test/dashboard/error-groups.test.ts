import { expect, it } from 'vitest';
import { handler } from '../support/app.js';
import { onEveryEngine } from '../support/engines.js';
import { bootDashboard, fail } from './support.js';

/** Each row is one group. */
const GROUPS = [
  ['Order 7 not found', 'Order 123 not found', 'Order 4711 not found\nfor customer Ada'],
  ['550 Mailbox a@example.com is unavailable', '550 Mailbox b.c+d@mail.example.org is unavailable'],
  ['451 Mailbox a@example.com is unavailable'],
  ["No such customer: 'cus_NffrFeUf'", "No such customer: 'cus_abc'"],
  [
    '404 for user 7',
    '404 for user 3f2a9c1e-77b0-4c0d-9e1f-a1b2c3d4e5f6',
    '404 for user 65AB3F0C9D1E2A4B5C6D7E8F',
  ],
  ["[Billing] No such plan: 'gold'", "[Billing] No such plan: 'silver'\nMore"],
  ['Bounced: jörg@example.com', 'Bounced: zoë@example.com', "Bounced: o'brien@example.com"],
  ["Unknown user 'o'brien@example.com'", "Unknown user 'Ada Lovelace'", "Unknown user 'ada'"],
  ['V1StGXR8_Z5jdHi6B-myT', '-kQzXbTfLw_pRvNcYhJmA', 'x--Uakgb_J5m9g-0JDMb-', 'IRFaVaYbKxQwLmNoPzTsd'].map(
    (id) => `No file ${id} here`,
  ),
  ['No file getUserProfileDetails here'],
  ['Stripe answered "Invalid API key"'],
  ['Stripe answered "Card was declined"'],
  ['Stripe answered "Order 7 isn\'t paid"', 'Stripe answered "Order 8 isn\'t paid"'],
  ['Payment failed: "card_declined"'],
  ['Payment failed: "expired_card"'],
  ...['statusCode=', 'status_code ', 'HTTPError ', 'Unexpected server response: '].flatMap((words) => [
    [`${words}404`],
    [`${words}502`],
  ]),
  ['Request failed with status code 429'],
  ['Request failed with status code 503'],
  ['connect ECONNREFUSED 10.0.0.1:5432', 'connect ECONNREFUSED 10.0.0.23:5432'],
  ["Cannot read properties of undefined (reading 'id')"],
  ["Cannot read properties of undefined (reading 'name')"],
  ['\nInvalid call:\n\nUnique constraint failed'],
  ['\nInvalid call:\n\nRecord 1 not found', '\nInvalid call:\n\nRecord 2 not found'],
  ['[\n  { "code": "too_small", "minimum": 1 }\n]', '[\n  { "code": "too_small", "minimum": 5 }\n]'],
  ['[\n  { "code": "invalid_type" }\n]'],
  [`${'Long '.repeat(60)}one`],
  [`${'Long '.repeat(60)}other`],
];

onEveryEngine('error groups', (database) => {
  it('join the errors that differ only in their values, and each leads to its jobs', async () => {
    const { queuety, view } = await bootDashboard(database, {
      providers: [handler('failing', fail, { maxAttempts: 1 })],
    });
    const messages = GROUPS.flat();
    const ids = await queuety.batch(messages.map((payload) => ({ handler: 'failing', payload })));
    await queuety.flush();

    const found: string[][] = [];
    for (const { errorGroup, count } of (await view('buried')).groups) {
      const { jobs } = await view('jobs', { errorGroup });
      expect(jobs).toHaveLength(count);
      found.push(jobs.map(({ id }) => messages[ids.indexOf(id)]).toReversed());
    }
    expect(found.toSorted()).toEqual(GROUPS.toSorted());
  });
});
