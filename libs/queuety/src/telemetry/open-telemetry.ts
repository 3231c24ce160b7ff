import type { Observable, Subscription } from 'rxjs';
import type { QueuetyEvent } from '../core/events.js';
import type { Tracing } from '../core/tracing.js';
import { type MeteredStore, meterJobs } from './otel-metrics.js';
import { OtelTracing } from './otel-tracing.js';

/** Returns nothing where `@opentelemetry/api`, an optional peer, is not installed. */
export async function startOpenTelemetry(
  events$: Observable<QueuetyEvent>,
  stores: readonly MeteredStore[],
): Promise<{ tracing: Tracing; metering?: Subscription } | undefined> {
  const api = await import('@opentelemetry/api').catch(() => undefined);
  if (!api) return undefined;
  const meter = api.metrics.getMeter('queuety');
  return {
    tracing: new OtelTracing(api),
    metering: meter === api.createNoopMeter() ? undefined : meterJobs(meter, events$, stores),
  };
}
