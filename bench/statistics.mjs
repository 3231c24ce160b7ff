export const sum = (values) => values.reduce((total, value) => total + value, 0);

export const range = (length, from = 0) => Array.from({ length }, (_, at) => from + at);

export function percentile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  const place = (sorted.length - 1) * share;
  const [below, above] = [sorted[Math.floor(place)], sorted[Math.ceil(place)]];
  return below + (above - below) * (place % 1);
}

export const median = (values) => percentile(values, 0.5);
