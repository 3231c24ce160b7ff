import { constants } from 'node:os';
import { installPeers } from './lab/peer-packages.mjs';
import { runRounds } from './lab/rounds.mjs';
import { Site } from './lab/site.mjs';
import { MEASURES } from './measures/index.mjs';
import { readOptions } from './options.mjs';
import { listOfMeasures, samplesTable, targetsTable } from './report/terminal.mjs';
import { describeRun, mergeResults, writeDocs } from './report/write.mjs';

/** The measures that the options ask for, each with what to run of it. */
function plan({ only, on, rounds, scale = 1 }) {
  const planned = MEASURES.map((measure) => ({
    measure,
    contenders: measure.contenders.filter(({ name }) => on?.includes(name) ?? true),
    isWanted: (figure) =>
      only ? [figure, measure.name, measure.group].some((name) => only.includes(name)) : !measure.group,
    rounds: rounds ?? (on ? 1 : measure.rounds),
    scale,
  })).filter(
    ({ measure, contenders, isWanted }) =>
      contenders.length > 0 && Object.keys(measure.figures).some(isWanted),
  );
  if (planned.length === 0)
    throw new Error('None of these contenders takes part in these measures. See --list.');
  return planned;
}

async function benchmark(site, options) {
  const planned = plan(options);
  await installPeers();
  const run = options.write && (await describeRun());
  const [allSamples, incomplete] = [{}, []];
  for (const { measure, ...settings } of planned) {
    const { samples, failed } = await runRounds(site, measure, settings);
    console.log(samplesTable(samples));
    Object.assign(allSamples, samples);
    if (failed.length > 0) incomplete.push(measure.name);
    // After each measure, so that a run that is cut short keeps what it has measured.
    else if (options.write) await mergeResults(samples, run, site.versions);
  }
  console.log(`${targetsTable(allSamples)}\nTook ${Math.round(process.uptime())} s.`);
  if (incomplete.length > 0) throw new Error(`A contender failed in these measures: ${incomplete.join(',')}`);
}

const options = readOptions();
if (options.list) {
  console.log(listOfMeasures());
} else if (options.docs) {
  await writeDocs();
} else {
  const site = new Site();
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP'])
    process.on(signal, () => site.close().then(() => process.exit(128 + constants.signals[signal])));
  // A reader that has gone, such as `head`, must not end the run with its servers still up.
  for (const stream of [process.stdout, process.stderr]) stream.on('error', () => {});
  try {
    await benchmark(site, options);
  } catch (error) {
    if (!site.isClosed) console.error(error.message);
    process.exitCode = 1;
  }
  await site.close();
}
