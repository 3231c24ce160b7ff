// `samples` holds the number from each round, by figure and then by row.
import { CONTENDERS, FIGURES } from '../measures/index.mjs';
import { median } from '../statistics.mjs';

const BOUNDS = {
  atMost: { words: 'at most', holds: (value, limit) => value <= limit },
  under: { words: 'under', holds: (value, limit) => value < limit },
  atLeast: { words: 'at least', holds: (value, limit) => value >= limit },
};

const PEERS = CONTENDERS.filter(({ isPeer }) => isPeer).map(({ label }) => label);

export const number = (value) =>
  value.toLocaleString(
    'en-US',
    value >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 },
  );

/** The median of the rounds, and their range if they differ. */
export function withRange(rounds) {
  const [low, middle, high] = [Math.min(...rounds), median(rounds), Math.max(...rounds)].map(number);
  return low === high ? middle : `${middle} (${low} to ${high})`;
}

/** The rows of a figure, best first. */
function ranked(figure, rows) {
  const direction = FIGURES[figure].better === 'lower' ? 1 : -1;
  return Object.keys(rows).toSorted((a, b) => direction * (median(rows[a]) - median(rows[b])));
}

function verdictOf(figure, rows, { row, bound: { plus = 0, ...bound }, baselines }) {
  const [[kind, limit]] = Object.entries(bound);
  const baseline = ranked(figure, rows).find((label) => baselines.includes(label));
  const divisor = baseline ? median(rows[baseline]) : 1;
  const value = median(rows[row]) / divisor;
  const allowance = plus ? `, plus ${number(plus)} ${FIGURES[figure].unit}` : '';
  return {
    figure,
    row,
    target: `${BOUNDS[kind].words} ${limit}${baseline ? ` × ${baseline}` : ''}${allowance}`,
    measured: `${number(value)}${baseline ? ' ×' : ''}`,
    isMet: BOUNDS[kind].holds(value, limit + plus / divisor),
  };
}

/** A target is judged only if its row and all of its baselines were measured. */
export function verdictsOf(samples) {
  return Object.entries(samples).flatMap(([figure, rows]) =>
    (FIGURES[figure].targets ?? [])
      .filter(({ row, baselines }) => [row, ...baselines].every((label) => label in rows))
      .map((target) => verdictOf(figure, rows, target)),
  );
}

/** For each figure, the peers that beat this row. */
export function lossesOf(samples, row) {
  return Object.entries(samples).map(([figure, rows]) => {
    const order = ranked(figure, rows);
    const ahead = order.slice(0, Math.max(0, order.indexOf(row)));
    return { figure, peers: ahead.filter((label) => PEERS.includes(label)) };
  });
}
