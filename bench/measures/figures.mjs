// What a figure is made of. A figure has one number for each row, and a row is a contender or a variant of one.
export const CORE = { unit: '% of a core', better: 'lower' };
export const MILLISECONDS = { unit: 'ms', better: 'lower' };
export const JOB_RATE = { unit: 'jobs/s', better: 'higher' };

export const variantOf = ({ label }, variant) => ({ label: `${label}, ${variant}` });

/**
 * A target for each of the subjects. `bound` has one of `atMost`, `under` and `atLeast`. With baselines, the bound is
 * on the ratio to the best of them, and its `plus` is an allowance in the figure's own unit.
 */
export const targets = (subjects, bound, baselines = []) =>
  subjects.map(({ label }) => ({
    row: label,
    bound,
    baselines: baselines.map((baseline) => baseline.label),
  }));
