import { randomBytes } from 'node:crypto';

export const [OLD, NEW, OTHER] = [1, 2, 3].map(() => randomBytes(32).toString('base64'));

export const keyed = (...keys: string[]) => ({ encryption: { keys } });

/** A workflow that leaves something in every table, and then waits for the event `go`. */
export async function everything(context, note, payload) {
  context.log('a line');
  await context.progress(50);
  const [big] = await context.children(
    'parts',
    [1, 2].map(() => ({ handler: 'part' })),
  );
  await context.step('fails', () => Promise.reject(new Error('No.'))).catch(() => {});
  const charged = await context.step('charge', () => (context.emit('chunk'), 'charged'), { undo: note });
  const { data } = await context.waitFor('go');
  const extra = await context.waitFor('extra');
  return [payload.text.length, big.length, charged, data, extra.data, context.metadata];
}
