import { type JobContext, type PayloadOf, QueuetyHandler } from 'queuety';
import { ManualApproved, PublishManual } from '../contracts.js';
import { EmbedChunkHandler } from './embed-chunk.handler.js';
import { Manuals } from './manuals.js';

@QueuetyHandler(PublishManual)
export class PublishManualHandler {
  constructor(private readonly manuals: Manuals) {}

  async handle(
    { sku, text }: PayloadOf<typeof PublishManual>,
    context: JobContext,
  ): Promise<{ path: string; by: string } | 'expired'> {
    const chunks = await context.step('split', () => this.manuals.split(sku, text));
    const vectors = await context.children(
      'embed',
      chunks.map((payload) => ({ handler: EmbedChunkHandler, payload })),
    );
    const indexed = await context.step('merge', () => this.manuals.merge(sku, vectors));
    await context.progress({ indexed });
    const approval = await context.waitFor(ManualApproved, { timeout: '3d' });
    if (!approval) return 'expired';
    return { path: await context.step('publish', () => this.manuals.publish(sku)), by: approval.data.by };
  }
}
