import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable } from '@nestjs/common';

/** Stands in for a language model. It fills in a template, and gives the text a word at a time. */
@Injectable()
export class Model {
  private readonly wordMs = Number(process.env.SHOP_MODEL_WORD_MS ?? 100);

  plan(signal: AbortSignal): AsyncIterable<string> {
    return this.say('I will count the orders.', signal);
  }

  answer(question: string, orders: number, signal: AbortSignal): AsyncIterable<string> {
    return this.say(
      `You asked: ${question} I only stand in for a model, so all that I can tell you is how many orders the shop has taken so far, and that number is ${orders}.`,
      signal,
    );
  }

  private async *say(text: string, signal: AbortSignal): AsyncIterable<string> {
    for (const word of text.split(/(?<= )/)) {
      await sleep(this.wordMs, undefined, { signal });
      yield word;
    }
  }
}
