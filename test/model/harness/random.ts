import { createHash } from 'node:crypto';

export type Random = ReturnType<typeof randomFrom>;

/** The same name always gives the same numbers. */
export function randomFrom(name: string) {
  let drawn = 0;
  const fraction = () => createHash('md5').update(`${name} ${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  const between = (least: number, most: number) => least + Math.floor(fraction() * (most - least + 1));
  return {
    fraction,
    between,
    chance: (probability: number) => fraction() < probability,
    pick: <T>(choices: readonly T[]): T => choices[between(0, choices.length - 1)],
  };
}
