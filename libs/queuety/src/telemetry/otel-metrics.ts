import type * as Otel from '@opentelemetry/api';
import type { Observable, Subscription } from 'rxjs';
import type { QueuetyEvent } from '../core/events.js';
import { readQueueSummaries } from '../admin/queue-summaries.js';
import type { Store } from '../store/store.js';

// The SDK's default buckets are meant for milliseconds.
const SECONDS = {
  unit: 's',
  advice: { explicitBucketBoundaries: [0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 60, 300, 900, 3600] },
};

const OPEN_STATUSES = ['pending', 'processing', 'buried'] as const;

/** A shard's store, and the attributes that tell its gauges from those of other shards. */
export interface MeteredStore {
  store: Store;
  labels: { shard?: string };
}

/** Feeds the meter until the subscription ends. */
export function meterJobs(
  meter: Otel.Meter,
  events$: Observable<QueuetyEvent>,
  stores: readonly MeteredStore[],
): Subscription {
  const events = meter.createCounter('queuety.job.events', {
    description: 'What happened to jobs in this process',
  });
  const runTime = meter.createHistogram('queuety.job.run_time', {
    description: 'How long attempts ran',
    ...SECONDS,
  });
  const waitTime = meter.createHistogram('queuety.job.wait_time', {
    description: 'From due to claimed',
    ...SECONDS,
  });
  const subscription = events$.subscribe((event) => {
    if (event.type === 'progress') return;
    const labels = {
      handler: event.handler,
      queue: 'queue' in event ? event.queue : '',
      ...(event.shard && { shard: event.shard }),
    };
    events.add(1, { ...labels, event: event.type });
    if (!('timing' in event) || !event.timing) return;
    runTime.record(event.timing.runMs / 1000, labels);
    waitTime.record(event.timing.waitMs / 1000, labels);
  });
  for (const store of stores) subscription.add(observeQueues(meter, store));
  return subscription;
}

function observeQueues(meter: Otel.Meter, { store, labels }: MeteredStore): () => void {
  const jobs = meter.createObservableGauge('queuety.queue.jobs', { description: 'Stored jobs, by status' });
  const ready = meter.createObservableGauge('queuety.queue.ready', {
    description: 'Jobs that would start now if a slot were free',
  });
  const wait = meter.createObservableGauge('queuety.queue.oldest_wait', {
    description: 'How long the oldest job that is due has waited',
    unit: 's',
  });
  // An exporter repeats a gauge's last value, so a queue that has emptied must go on being reported.
  const seen = new Set<string>();
  const observe = async (result: Otel.BatchObservableResult): Promise<void> => {
    const summaries = await readQueueSummaries(store, OPEN_STATUSES);
    const byQueue = new Map(summaries.map((summary) => [summary.queue, summary]));
    for (const { queue } of summaries) seen.add(queue);
    for (const queue of seen) {
      const summary = byQueue.get(queue);
      for (const status of OPEN_STATUSES)
        result.observe(jobs, summary?.[status] ?? 0, { ...labels, queue, status });
      result.observe(ready, summary?.ready ?? 0, { ...labels, queue });
      result.observe(wait, (summary?.oldestWaitMs ?? 0) / 1000, { ...labels, queue });
    }
  };
  meter.addBatchObservableCallback(observe, [jobs, ready, wait]);
  return () => meter.removeBatchObservableCallback(observe, [jobs, ready, wait]);
}
