import { createRequire } from 'node:module';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { context, propagation, trace } from '@opentelemetry/api';
import { MySQL2Instrumentation } from '@opentelemetry/instrumentation-mysql2';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import { InMemorySpanExporter, NodeTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-node';
import { PrismaInstrumentation } from '@prisma/instrumentation';
import { beforeAll, expect, it } from 'vitest';
import { boot, handler, range } from '../support/app.js';
import { onEveryServer } from '../support/engines.js';
import { ormsFor } from './orms.js';

const exporter = new InMemorySpanExporter();

beforeAll(() => {
  const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
  provider.register();
  const instrumentations = [
    new MySQL2Instrumentation(),
    new PgInstrumentation({ enhancedDatabaseReporting: true }),
    new PrismaInstrumentation(),
  ];
  for (const each of instrumentations) each.setTracerProvider(provider);
  // An instrumentation patches a file when that is required, also if it has been loaded before.
  const require = createRequire(import.meta.url);
  require('pg');
  require(join(require.resolve('mysql2'), '../lib/connection.js'));
  return () => {
    for (const each of [...instrumentations, trace, context, propagation]) each.disable();
  };
});

const SECRET = 'card-4111';

onEveryServer('the spans of a transaction', (database) => {
  it.each(ormsFor(database.engine))(
    "of %s hold the app's statements, and no payload, metadata, event data or result",
    async (name, open) => {
      const { transact } = await open(database);
      const Pay = handler('pay', (_payload, job) =>
        transact((adapt) => job.step('charge', () => SECRET, { manager: adapt() })),
      );
      const { queuety } = await boot(database, {
        providers: [Pay],
        metadata: { capture: () => ({ card: SECRET }) },
      });
      exporter.reset();

      const id = await transact(async (adapt, query) => {
        const id = await queuety.dispatch('pay', SECRET).inTransaction(adapt());
        // Prisma sends the statements of one tick together, in the context of the first.
        for (const _ of range(2)) {
          await Promise.all([
            query("SELECT 'own'"),
            queuety.dispatch('other', SECRET).debounce('k', 60).inTransaction(adapt()),
            queuety.send(id, 'paid', SECRET, { manager: adapt() }),
          ]);
        }
        return id;
      });
      await queuety.flush();
      expect(await queuety.find(id)).toMatchObject({ status: 'completed', result: SECRET });

      const spans = exporter
        .getFinishedSpans()
        .map(({ name, attributes, events, status }) => ({ name, attributes, events, status }));
      const recorded = inspect(spans, { depth: 9, maxArrayLength: null, maxStringLength: null });
      expect(recorded.match(`${SECRET}|${Buffer.from(SECRET).toString('hex')}`)?.[0]).toBeUndefined();
      expect(recorded.match(/queuety_(?!test)\w+/)?.[0]).toBeUndefined();
      // OpenTelemetry has no instrumentation for postgres.js.
      if (!name.includes('postgres.js')) expect(recorded).toContain("SELECT 'own'");
    },
  );
});
