import type { ContextManager } from '@opentelemetry/api';
import type { TransactionAdapter } from './common/transaction-adapter.js';

// Where an SDK registers itself. The package is not imported, because an agent can trace an app that lacks it.
const OPEN_TELEMETRY = Symbol.for('opentelemetry.js.api.1');
// The key that `suppressTracing` of @opentelemetry/core sets. A tracer starts no span in a context that has it.
const SUPPRESS_TRACING = Symbol.for('OpenTelemetry SDK Context Key SUPPRESS_TRACING');

function withoutSpans<T>(send: () => T): T {
  const manager = (globalThis as { [OPEN_TELEMETRY]?: { context?: ContextManager } })[OPEN_TELEMETRY]
    ?.context;
  return manager ? manager.with(manager.active().setValue(SUPPRESS_TRACING, true), send) : send();
}

/**
 * An adapter's statements go through the app's ORM and driver, whose instrumentations would record each statement's
 * text and values, and so its payloads. The app's own statements run in another context, and are traced as usual.
 */
export function untraced(adapter: TransactionAdapter): TransactionAdapter {
  return {
    client: adapter.client,
    isTransaction: adapter.isTransaction,
    all: (text, values) => withoutSpans(async () => adapter.all(text, values)),
    run: (text, values) => withoutSpans(async () => adapter.run(text, values)),
    engine: adapter.engine,
    pool: adapter.pool,
    hasEnded: adapter.hasEnded?.bind(adapter),
    identify: adapter.identify && (() => withoutSpans(() => adapter.identify!())),
  };
}
