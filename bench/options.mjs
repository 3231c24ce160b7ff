import { Command, InvalidArgumentError, Option } from 'commander';
import { closest } from 'fastest-levenshtein';
import { CONTENDERS, FIGURES, MEASURES } from './measures/index.mjs';

const namesOf = (things) => things.map(({ name }) => name);

const listFrom = (kind, known) => (text) => {
  const names = text.split(',').map((name) => name.trim().toLowerCase());
  const unknown = names.find((name) => !known.includes(name));
  if (unknown === undefined) return names;
  throw new InvalidArgumentError(
    `No ${kind} is called "${unknown}". Did you mean ${closest(unknown, known)}?`,
  );
};

const positive = (kind, isOfKind) => (text) => {
  if (isOfKind(Number(text)) && Number(text) > 0) return Number(text);
  throw new InvalidArgumentError(`It must be a positive ${kind}.`);
};

export function readOptions() {
  return new Command('npm run bench --')
    .description(
      'Measures Queuety beside other queues, on servers that it starts itself. Needs Debian and root.',
    )
    .option('--list', 'name the measures, with their figures and contenders')
    .option(
      '--only <names>',
      'take these measures or figures, separated by commas',
      listFrom('measure or figure', [
        ...namesOf(MEASURES),
        ...MEASURES.flatMap(({ group }) => group ?? []),
        ...Object.keys(FIGURES),
      ]),
    )
    .option(
      '--on <names>',
      'run only these contenders, for one round',
      listFrom('contender', namesOf(CONTENDERS)),
    )
    .option('--rounds <count>', 'how often to take each figure', positive('whole number', Number.isInteger))
    .option(
      '--scale <factor>',
      'multiply every job count and every time',
      positive('number', Number.isFinite),
    )
    .addOption(
      // A stored figure is always at full size, with its peers from the same run.
      new Option('--write', 'merge the figures into bench/results.json, and rewrite the docs').conflicts([
        'on',
        'scale',
      ]),
    )
    .option('--docs', 'only rewrite the docs from bench/results.json')
    .parse()
    .opts();
}
