import { expect, test } from 'vitest';
import { compile } from './compile.js';

const MOST_INSTANTIATIONS_EACH = 1000;

/** A contract and an event with types of their own, a handler, and one use in each kind of call. */
const feature = (n: number) => `
const Job${n} = defineJob<{ id${n}: number }, { url${n}: string }>('job${n}', { orderedBy: (p) => p.id${n} });
const Event${n} = defineEvent<{ id${n}: number }>('event${n}');
@QueuetyHandler(Job${n}, { on: Event${n} })
class Handler${n} {
  async handle(payload: PayloadOf<typeof Job${n}>, context: JobContext) {
    await queuety.dispatch(Job${n}, payload);
    await queuety.batch([{ handler: Job${n}, payload }]);
    await queuety.publish(Event${n}, payload);
    const { url${n} } = await context.child('child', { handler: Job${n}, payload });
    return { url${n} };
  }
}`;

test('an app with 500 contracts costs the compiler a small, fixed amount for each', () => {
  const header = `
    import { defineEvent, defineJob, type JobContext, type PayloadOf, type Queuety, QueuetyHandler } from 'queuety';
    declare const queuety: Queuety;`;
  const app = (from: number, length: number) =>
    header + Array.from({ length }, (_, at) => feature(from + at)).join('');
  const { errorsIn, instantiations } = compile({ few: app(0, 50), rest: app(50, 450) });

  expect(errorsIn('few')).toEqual([]);
  const forFew = instantiations();
  expect(errorsIn('rest')).toEqual([]);
  expect(instantiations() / 500).toBeLessThan(MOST_INSTANTIATIONS_EACH);
  expect(instantiations() / 500).toBeLessThanOrEqual(forFew / 50);
}, 120_000);
