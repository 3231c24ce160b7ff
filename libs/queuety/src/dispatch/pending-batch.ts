import type { InputFor, TypedHandler } from '../core/handler-types.js';
import { addTags } from '../core/tags.js';
import type { Job } from '../handlers/job.js';
import type { Callbacks } from '../store/groups/callbacks.js';
import { enqueueBatch } from '../store/groups/enqueue-job-group.js';
import type { Dispatcher } from './dispatcher.js';
import { type JobDraft, setMetadata } from './job-draft.js';
import { PendingJobGroup } from './pending-job-group.js';

/** A callback takes its handler's payload, without the `batchId` that Queuety adds. */
type CallbackPayload<Handler, Input = NonNullable<InputFor<Handler>>> =
  unknown extends InputFor<Handler>
    ? [payload?: object]
    : [Exclude<keyof Input, 'batchId'>] extends [never]
      ? [payload?: object]
      : object extends Omit<Input, 'batchId'>
        ? [payload?: Omit<Input, 'batchId'>]
        : [payload: Omit<Input, 'batchId'>];

/** Jobs that are counted together. Each callback is a job, enqueued at most once with its payload and `batchId`. */
export class PendingBatch extends PendingJobGroup {
  private readonly callbacks = new Map<keyof Callbacks, JobDraft>();
  private toleratesFailures = false;

  /** @internal */
  constructor(
    dispatcher: Dispatcher,
    private readonly items: unknown,
  ) {
    super(dispatcher, 'batch');
  }

  /** When every job has completed. */
  onSuccess<Handler extends TypedHandler>(
    callback: string | Handler | Job,
    ...[payload]: CallbackPayload<Handler>
  ): this {
    return this.on('onSuccess', callback, payload);
  }

  /** At the first burial. */
  onFailure<Handler extends TypedHandler>(
    callback: string | Handler | Job,
    ...[payload]: CallbackPayload<Handler>
  ): this {
    return this.on('onFailure', callback, payload);
  }

  /** When every job has ended, in whatever way. */
  onFinish<Handler extends TypedHandler>(
    callback: string | Handler | Job,
    ...[payload]: CallbackPayload<Handler>
  ): this {
    return this.on('onFinish', callback, payload);
  }

  /** Without this, the first burial cancels the jobs that have not started. */
  allowFailures(): this {
    return this.set(() => (this.toleratesFailures = true));
  }

  /** Gives the id of the batch. */
  dispatch(): Promise<number> {
    return this.send(
      (metadata) => {
        for (const callback of this.callbacks.values()) {
          setMetadata(callback, metadata);
          addTags(callback.options, this.tags, 'withTags');
        }
        return this.dispatcher.drafts.ofItems(this.items, 'createBatch', metadata);
      },
      (tx, jobs, complete) => {
        const callbacks = [...this.callbacks].map(([name, draft]) => [name, complete(draft, this.queue)]);
        return enqueueBatch(tx, jobs, Object.fromEntries(callbacks) as Callbacks, this.toleratesFailures);
      },
    );
  }

  private on(name: keyof Callbacks, callback: unknown, payload: unknown): this {
    return this.set(() =>
      this.callbacks.set(name, this.dispatcher.drafts.ofCallback(callback, payload, name)),
    );
  }
}
