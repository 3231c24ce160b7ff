export { bootFlow, buriedWith, countIn, fail } from '../steps/support.js';

/** A step that notes its work and its undo. */
export const undoable = (context, note, name: string, work: (step) => unknown = () => name, options = {}) =>
  context.step(name, (step) => (note(name), work(step)), {
    undo: (result) => note(`undo ${result}`),
    ...options,
  });

/** Reserves, charges, and then waits for the event `go`. */
export async function checkout(context, note) {
  await undoable(context, note, 'reserve');
  await undoable(context, note, 'charge');
  await context.waitFor('go');
  await context.step('ship', () => note('ship'));
}

export const UNDONE = ['reserve', 'charge', 'undo charge', 'undo reserve'];

export const undosOf = async (queuety, id) =>
  (await queuety.steps(id)).map(({ name, undo }) => `${name} ${undo}`);
