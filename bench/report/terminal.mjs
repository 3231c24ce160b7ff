import Table from 'cli-table3';
import { FIGURES, MEASURES } from '../measures/index.mjs';
import { verdictsOf, withRange } from './verdicts.mjs';

function table(head, rows) {
  const drawn = new Table({ head, style: { head: [], border: [], compact: true } });
  drawn.push(...rows);
  return rows.length > 0 ? drawn.toString() : '';
}

export function listOfMeasures() {
  const describe = ({ name, contenders, figures }) => [
    `${name}, on ${contenders.map((contender) => contender.name).join(', ')}`,
    ...Object.entries(figures).map(([figure, { title }]) => `  ${figure.padEnd(20)}${title}`),
  ];
  return MEASURES.flatMap(describe).join('\n');
}

/** The figures of one measure, of which the first has all the rows. */
export function samplesTable(samples) {
  const figures = Object.keys(samples);
  const labels = Object.keys(samples[figures[0]] ?? {});
  return table(
    ['', ...figures.map((figure) => `${figure}\n${FIGURES[figure].unit}`)],
    labels.map((label) => [
      label,
      ...figures.map((figure) =>
        samples[figure][label] ? withRange(samples[figure][label]).replace(' ', '\n') : '–',
      ),
    ]),
  );
}

export function targetsTable(samples) {
  return table(
    ['figure', '', 'target', 'measured', ''],
    verdictsOf(samples).map(({ figure, row, target, measured, isMet }) => [
      figure,
      row,
      target,
      measured,
      isMet ? 'met' : 'MISSED',
    ]),
  );
}
