import { InjectRepository } from '@nestjs/typeorm';
import { type JobContext, type PayloadOf, QueuetyHandler } from 'queuety';
import type { Repository } from 'typeorm';
import { type AnswerChunk, AnswerQuestion } from '../contracts.js';
import { Order } from '../orders/order.entity.js';
import { Model } from './model.js';

/** An agent that plans, calls a tool and answers. If its worker dies, only the step that was running is repeated. */
@QueuetyHandler(AnswerQuestion)
export class AnswerQuestionHandler {
  constructor(
    @InjectRepository(Order) private readonly orders: Repository<Order>,
    private readonly model: Model,
  ) {}

  async handle({ question }: PayloadOf<typeof AnswerQuestion>, context: JobContext): Promise<string> {
    await speak(context, 'plan', (signal) => this.model.plan(signal));
    const orders = await context.step('count orders', () => this.orders.count());
    return speak(context, 'answer', (signal) => this.model.answer(question, orders, signal));
  }
}

/** A step that emits each word as it comes, and stores the whole text as its result. */
function speak(
  context: JobContext,
  step: AnswerChunk['step'],
  ask: (signal: AbortSignal) => AsyncIterable<string>,
): Promise<string> {
  return context.step(step, async ({ signal }) => {
    let whole = '';
    for await (const text of ask(signal)) {
      context.emit({ step, text } satisfies AnswerChunk);
      whole += text;
    }
    return whole;
  });
}
