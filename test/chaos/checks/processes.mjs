import { MARKER, PASSWORD } from '../settings.mjs';
import { linesIn } from '../trace.mjs';

export function* nothingIsStranded({ leftovers }) {
  for (const leftover of leftovers) yield `There are still ${leftover}.`;
}

export function* totalsAreExact({ jobs, totals }) {
  for (const state of ['completed', 'buried', 'cancelled']) {
    const [stored, total] = [jobs.filter((job) => job.state === state).length, totals.get(state) ?? 0];
    if (total !== stored) yield `${stored} jobs are ${state}, but the totals say ${total}.`;
  }
}

/** A process that boots during an outage may give up. One that has booted may not. */
export function* processesOutliveFaults({ records }) {
  for (const { logName, code, signal, isReady, endedBy } of records('exit')) {
    if (isReady && (!endedBy || (endedBy === 'SIGTERM' && code !== 0)))
      yield `The process of ${logName} ended with ${signal ?? `exit code ${code}`}.`;
  }
  for (const { scenario, error } of records('surprise')) yield `The scenario "${scenario}" met ${error}`;
}

export function* logsKeepSecrets({ folder }) {
  const secrets = { 'a payload': MARKER, 'the password': PASSWORD };
  // Text may travel to the server as hex.
  const spellings = Object.entries(secrets).flatMap(([what, secret]) => [
    [what, secret],
    [what, Buffer.from(secret).toString('hex')],
  ]);
  for (const { file, text } of linesIn(folder, '.log'))
    for (const [what, secret] of spellings) if (text.includes(secret)) yield `${file} shows ${what}.`;
}
