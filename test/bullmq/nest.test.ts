import { setTimeout as sleep } from 'node:timers/promises';
import {
  BullModule,
  getQueueToken,
  InjectQueue,
  JOB_REF,
  OnWorkerEvent,
  Processor,
  WorkerHost,
} from '@nestjs/bullmq';
import { Inject, Injectable, Scope } from '@nestjs/common';
import { expect, it } from 'vitest';
import { eventually } from '../support/app.js';
import { start } from '../support/processes.js';
import { addAll, countsOf, fail, gate, onBullmqAndLayer } from './support.js';

onBullmqAndLayer('A Nest app', (bull) => {
  it('runs @InjectQueue, @Processor, WorkerHost and @OnWorkerEvent', async () => {
    const heard: unknown[] = [];

    @Injectable()
    class Signups {
      constructor(@InjectQueue('mail') readonly queue) {}

      // Apps add jobs while they start.
      async onModuleInit() {
        await this.queue.add('welcome', { to: 'a@example.com' });
      }
    }

    @Processor('mail', { concurrency: 4 })
    class Mailer extends WorkerHost {
      async process(job) {
        return job.attemptsMade === 0 ? fail() : `sent to ${job.data.to}`;
      }

      @OnWorkerEvent('failed')
      onFailed(job, error) {
        heard.push([job.name, error.message]);
      }

      @OnWorkerEvent('completed')
      onCompleted(job, result) {
        heard.push([job.name, result]);
      }
    }

    const { app } = await bull.nest(() => ({
      imports: [BullModule.registerQueue({ name: 'mail', defaultJobOptions: { attempts: 2 } })],
      providers: [Signups, Mailer],
    }));
    await eventually(() => expect(heard).toHaveLength(2));
    expect(heard).toEqual([
      ['welcome', 'It broke.'],
      ['welcome', 'sent to a@example.com'],
    ]);
    expect(app.get(Mailer).worker.concurrency).toBe(4);
    expect(await countsOf(app.get(Signups).queue)).toEqual({ completed: 1 });
  });

  it('makes a request-scoped processor for each job, and injects that job', async () => {
    const seen: unknown[] = [];

    @Processor({ name: 'mail', scope: Scope.REQUEST })
    class Mailer extends WorkerHost {
      runs = 0;

      constructor(@Inject(JOB_REF) readonly injected) {
        super();
      }

      async process(job) {
        seen.push([job.name, this.injected.name, ++this.runs]);
      }
    }

    const { app } = await bull.nest(() => ({
      imports: [BullModule.registerQueueAsync({ name: 'mail', useFactory: async () => ({}) })],
      providers: [Mailer],
    }));
    await addAll(app.get(getQueueToken('mail')), ['a', 'b']);
    await eventually(() => expect(seen).toHaveLength(2));
    expect(seen).toEqual([
      ['a', 'a', 1],
      ['b', 'b', 1],
    ]);
  });

  it('finishes the running job when it shuts down, and leaves the next one waiting', async () => {
    const queue = bull.queue();
    const order: string[] = [];

    @Processor('mail')
    class Mailer extends WorkerHost {
      async process(job) {
        order.push(`started ${job.name}`);
        await held.opened;
        await job.updateProgress(100);
      }

      @OnWorkerEvent('completed')
      onCompleted(job) {
        order.push(`completed ${job.name}`);
      }
    }

    const { close } = await bull.nest(() => ({
      imports: [BullModule.registerQueue({ name: 'mail' })],
      providers: [Mailer],
    }));
    const held = gate();
    await addAll(queue, ['a', 'b']);
    await eventually(() => expect(order).toHaveLength(1));
    const closing = close().then(() => order.push('closed'));
    await sleep(100);
    held.open();
    await closing;
    expect(order).toEqual(['started a', 'completed a', 'closed']);
    expect(await countsOf(queue)).toEqual({ completed: 1, waiting: 1 });
  });
});

onBullmqAndLayer('A job whose worker process is killed', (bull) => {
  async function killMidJob() {
    const worker = start(new URL('stuck-app.mjs', import.meta.url), { env: bull.env });
    await worker.printed('started');
    await worker.kill('SIGKILL');
  }
  const quick = { lockDuration: 500, stalledInterval: 100 };

  it('runs once more, with its progress and without using up an attempt', async () => {
    const { id } = await bull.queue().add('risky', {});
    await killMidJob();
    const worker = bull.worker(
      (job) => [job.attemptsMade, job.attemptsStarted, job.stalledCounter, job.progress],
      quick,
    );
    await bull.noticeDeaths();
    await Promise.all([worker.hears('completed'), worker.hears('stalled')]);
    expect(worker.heard.completed[0][1]).toEqual([0, 2, 1, 10]);
    expect(worker.heard.stalled).toEqual([[id, 'active']]);
    expect(worker.heard.failed).toEqual([]);
  });

  it.each([1, 5])(
    'fails after a second kill, with %i attempts, and can then be retried',
    async (attempts) => {
      const queue = bull.queue();
      const job = await queue.add('risky', {}, { attempts });
      const { id } = job;
      await killMidJob();
      await bull.noticeDeaths();
      await killMidJob();
      const worker = bull.worker(undefined, quick);
      await bull.noticeDeaths();
      await worker.hears('failed');
      const reason = 'job stalled more than allowable limit';
      expect(worker.heard.failed[0]).toMatchObject([
        { id, failedReason: reason },
        { message: reason },
        'active',
      ]);
      expect((await queue.getJob(id)).failedReason).toBe(reason);
      expect(worker.runs).toEqual([]);
      expect(await countsOf(queue)).toEqual({ failed: 1 });
      await job.retry();
      await worker.hears('completed');
    },
  );
});
