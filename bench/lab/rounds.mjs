import { now } from '../time.mjs';
import { Lab } from './lab.mjs';

/** A measure gives a number for each figure, or a number for each variant, such as `{ plain: 4, fairBy: 6 }`. */
function addSamples(samples, { label }, outcome) {
  for (const [figure, value] of Object.entries(outcome)) {
    const rows =
      typeof value === 'number'
        ? [[label, value]]
        : Object.entries(value).map(([variant, number]) => [`${label}, ${variant}`, number]);
    samples[figure] ??= {};
    for (const [row, number] of rows) (samples[figure][row] ??= []).push(Number(number.toPrecision(4)));
  }
}

/**
 * Returns the samples, by figure and then by row, and the labels of the contenders that failed.
 * Every other round goes backwards, so that no contender always follows the same one.
 */
export async function runRounds(site, measure, { contenders, rounds, scale, isWanted }) {
  const [samples, failed] = [{}, []];
  for (let round = 1; round <= rounds; round++) {
    for (const contender of round % 2 ? contenders : contenders.toReversed()) {
      if (failed.includes(contender.label)) continue;
      const [lab, began] = [new Lab(site, contender, scale), now()];
      const title = `${measure.name}, round ${round}: ${contender.label}`;
      try {
        addSamples(samples, contender, await measure.run(lab, isWanted).finally(() => lab.close()));
        console.error(`${title} (${((now() - began) / 1000).toFixed(1)} s)`);
      } catch (error) {
        site.assertOpen();
        failed.push(contender.label);
        console.error(`${title} FAILED: ${error.message}`);
      }
    }
  }
  return { samples, failed };
}
