// Each test doctors a sound history, to show that the checks of undos, loops and streams can fail.
import { describe, expect, it } from 'vitest';
import * as loops from './checks/loops.mjs';
import * as streams from './checks/streams.mjs';
import * as undos from './checks/undos.mjs';
import { historyOf } from './history.mjs';

const [WORKER, OTHER_WORKER, PRODUCER] = [1, 2, 3];

function violations({ trace, tables, failover = undefined }) {
  const sorted = trace.toSorted((a, b) => a.at - b.at);
  const history = historyOf(sorted, tables, failover, { hasLocks: true });
  return Object.values({ ...undos, ...loops, ...streams }).flatMap((check) => [...check(history)]);
}

const killed = (pid, at) => ({ type: 'fault', effect: 'SIGKILL', pid, from: at, at });

/** `kept` and `committed` say how far the job has come on the replica and on the old primary. */
function failoverOf([job], promotedAt, kept, committed) {
  const server = (progress) => new Map([[job.id, { ...job, chunks: [], undoneSteps: [], ...progress }]]);
  return { caughtUpAt: promotedAt - 2500, promotedAt, kept: server(kept), committed: server(committed) };
}

describe('the checks of undos', () => {
  function undo(name, at, { pid = WORKER, outcome = 'returned', ...rest } = {}) {
    const run = `${pid}:${at}`;
    return [
      { type: 'undo', at, pid, run, tag: 'S', name, value: name, key: `undo ${name}`, ...rest },
      { type: 'undo-end', at: at + 10, pid, run, outcome },
    ];
  }

  function saga(...records) {
    const names = ['reserve', 'charge'];
    const step = { id: 1, kind: 'step', undo: 'done' };
    return {
      trace: [
        ...names.map((name, at) => ({ type: 'effect', at, tag: 'S', name, key: name })),
        ...records.flat(),
      ],
      tables: {
        jobs: [{ id: 1, handler: 'saga', state: 'cancelled', undo: 'done', payload: { tag: 'S' } }],
        steps: names.map((name, at) => ({ ...step, name, finishOrder: at + 1, outcome: `"${name}"` })),
        chunks: new Map(),
      },
    };
  }

  const sound = () => saga(undo('charge', 100), undo('reserve', 200));

  it('accept steps that are undone once each, the latest first', () => {
    expect(violations(sound())).toEqual([]);
  });

  it('find a step whose undo never ran, and an effect that has no step', () => {
    expect(violations(saga(undo('charge', 100)))).toEqual(['The step "reserve" of job S was not undone.']);
    const history = sound();
    history.trace.push({ type: 'effect', at: 50, tag: 'S', name: 'pack', key: 'pack' });
    expect(violations(history)).toEqual(['The step "pack" of job S was not undone.']);
  });

  it('find an undo that stays pending, and one of a job that has completed', () => {
    const history = sound();
    history.tables.jobs[0].undo = 'pending';
    expect(violations(history)).toEqual(['Job S is cancelled, and its undo is pending.']);
    Object.assign(history.tables.jobs[0], { state: 'completed', undo: null });
    expect(violations(history)).toEqual(['Job S has completed, and was undone.']);
  });

  it('find undos that are out of order, or overlap', () => {
    const early = ['The undo of step "reserve" of job S started before "charge" was undone.'];
    expect(violations(saga(undo('reserve', 100), undo('charge', 200)))).toEqual(early);
    expect(violations(saga(undo('charge', 100), undo('reserve', 105)))).toEqual(early);
  });

  it('accept either order only for two steps that are both in doubt', () => {
    const ranAgain = { type: 'work', at: 150, tag: 'S', name: 'charge', value: 'charge' };
    const finished = { type: 'outcome', at: 50, tag: 'S', name: 'reserve', value: 'reserve' };
    const records = [undo('reserve', 100), ranAgain, undo('charge', 200)];
    expect(violations(saga(...records))).toEqual([]);
    expect(violations(saga(finished, ...records))).toEqual([expect.stringContaining('started before')]);
  });

  it("do not take another job's step with an equal result for a step of this job", () => {
    const ranAgain = { type: 'work', at: 150, tag: 'S', name: 'charge', value: 'charge' };
    const otherFinished = { type: 'outcome', at: 50, tag: 'W', name: 'book', value: 'reserve' };
    const otherRan = { type: 'work', at: 150, tag: 'W', name: 'book', value: 'charge' };
    const records = [undo('reserve', 100), undo('charge', 200)];
    expect(violations(saga(otherFinished, ranAgain, ...records))).toEqual([]);
    expect(violations(saga(otherRan, ...records))).toEqual([expect.stringContaining('started before')]);
  });

  it('find an undo that gets the wrong result or key', () => {
    expect(
      violations(saga(undo('charge', 100, { value: 'other', key: 'charge' }), undo('reserve', 200))),
    ).toEqual([
      'The undo of step "charge" of job S was not given the stored result.',
      'The undo of step "charge" of job S has the key of its step.',
    ]);
  });

  it('accept a repeat only if the undo threw or its worker was lost', () => {
    const rest = [
      ...undo('charge', 9000, { pid: OTHER_WORKER }),
      ...undo('reserve', 9100, { pid: OTHER_WORKER }),
    ];
    expect(violations(saga(undo('charge', 100, { outcome: 'threw' }), rest))).toEqual([]);
    expect(violations(saga(undo('charge', 100), killed(WORKER, 150), rest))).toEqual([]);
    expect(violations(saga(undo('charge', 100), rest))).toEqual([
      'The undo of step "charge" of job S ran again at 9000, though process 1 was not lost.',
    ]);
  });

  it('find the repeat of a recorded undo, also if its worker was lost', () => {
    const history = sound();
    history.trace.push(killed(WORKER, 250), ...undo('charge', 9000, { pid: OTHER_WORKER }));
    expect(violations(history)).toEqual([expect.stringContaining('after it had been recorded')]);
  });

  it('accept a repeat after a failover only if the replica lacks the record', () => {
    const history = saga(undo('charge', 100), undo('charge', 2000), undo('reserve', 2100));
    const keeping = (undoneSteps) =>
      failoverOf(history.tables.jobs, 1500, { undoneSteps }, { undoneSteps: ['charge'] });
    expect(violations({ ...history, failover: keeping([]) })).toEqual([]);
    expect(violations({ ...history, failover: keeping(['charge']) })).toEqual([
      expect.stringContaining('ran again'),
    ]);
  });
});

describe('the checks of loops and streams', () => {
  const round = (number, at, pid = WORKER) => ({
    type: 'round',
    at,
    pid,
    id: 1,
    tag: 'L',
    round: number,
    key: `key ${number}`,
  });
  const burst = (number, name, attempt = 1) =>
    [0, 1].map((index) => ({
      attempt,
      data: { tag: 'L', round: number, burst: `${number} ${name}`, index },
    }));
  const numbered = (chunks) => chunks.map((chunk, at) => ({ seq: at + 1, ...chunk }));
  const WHOLE = numbered([...burst(0, 'a'), ...burst(1, 'b')]);
  const only = (...seqs) => seqs.map((seq) => WHOLE[seq - 1]);

  function loop({
    rounds = [round(0, 10), round(1, 20)],
    result = ['0 a', '1 b'],
    stored = WHOLE,
    read = stored,
    end = [{ type: 'reader-end', at: 20_000, tag: 'L' }],
    more = [],
  } = {}) {
    return {
      trace: [
        ...rounds,
        { type: 'reader', at: 0, pid: PRODUCER, id: 1, tag: 'L' },
        ...read.map((chunk, at) => ({ type: 'read', at, tag: 'L', chunk })),
        ...end,
        ...more,
      ],
      tables: {
        jobs: [
          { id: 1, handler: 'loop', state: 'completed', result, payload: { tag: 'L', rounds: 2, chunks: 2 } },
        ],
        steps: [],
        chunks: new Map([[1, stored]]),
      },
    };
  }

  it('accept a loop whose rounds ran once, and whose stream was read whole', () => {
    expect(violations(loop())).toEqual([]);
  });

  it('find a round that got the result of the round before', () => {
    expect(violations(loop({ result: ['0 a', '0 a'] }))).toEqual([
      'Loop L of 2 rounds has the results of rounds [0,0].',
    ]);
  });

  it('accept the repeat of a round only if its worker was lost, and never a step back', () => {
    const rounds = [round(0, 10), round(1, 20), round(1, 9000, OTHER_WORKER)];
    const more = [killed(WORKER, 30)];
    expect(violations(loop({ rounds, more }))).toEqual([]);
    expect(violations(loop({ rounds }))).toEqual([
      'Loop L repeated round 1 at 9000, though process 1 was not lost.',
    ]);
    expect(violations(loop({ rounds: rounds.with(2, round(0, 9000, OTHER_WORKER)), more }))).toEqual([
      'Loop L went back from round 1 to round 0.',
    ]);
  });

  it('accept the repeat of a round after a failover only if its record or its claim was lost', () => {
    const outcome = { type: 'outcome', at: 4000, tag: 'L', name: 'round 1' };
    const repeatedAfter = (at, more, claim) => {
      const history = loop({ rounds: [round(0, 10), round(1, at), round(1, 9000)], more });
      const claimed = { state: 'processing', claim: 1, chunks: WHOLE, payload: { tag: 'L', trail: ['0 a'] } };
      const failover = failoverOf(history.tables.jobs, 5000, claimed, { ...claimed, claim });
      return violations({ ...history, failover }).length === 0;
    };
    expect([repeatedAfter(20, [outcome], 1), repeatedAfter(20, [], 1)]).toEqual([true, false]);
    expect([repeatedAfter(6000, [], 2), repeatedAfter(6000, [], 1)]).toEqual([true, false]);
  });

  it('accept a step back after a failover only from the one run whose claim was lost', () => {
    const after = (numbers, trail, claim) => {
      const history = loop({ rounds: numbers.map((number, at) => round(number, 6000 + at)) });
      const kept = { state: 'processing', claim: 1, chunks: WHOLE };
      const failover = failoverOf(history.tables.jobs, 5000, kept, {
        ...kept,
        claim,
        payload: { tag: 'L', trail },
      });
      return violations({ ...history, failover });
    };
    const stepBack = ['Loop L went back from round 1 to round 0.'];
    expect(after([1, 0, 1], ['0 a'], 2)).toEqual([]);
    expect(after([0, 1, 1], ['0 a'], 2)).toEqual([]);
    expect(after([1, 0, 1], ['0 a'], 1)).toEqual(stepBack);
    expect(after([1, 1, 0, 1], ['0 a'], 2)).toEqual(stepBack);
    expect(after([1, 0, 0, 1], [], 2)).toEqual(stepBack);
  });

  it('find rounds that share a key', () => {
    expect(violations(loop({ rounds: [round(0, 10), { ...round(1, 20), key: 'key 0' }] }))).toEqual([
      'Loop L does not have one key for each round.',
    ]);
  });

  it.each([
    ['a gap', only(1, 3, 4), 'goes from chunk 1 to chunk 3'],
    ['a lost end', only(1, 2, 3), 'has [0] of the burst "1 b"'],
    ['a lost burst', only(1, 2), 'has [] of the burst "1 b"'],
    ['a repeated chunk', numbered([...burst(0, 'a'), ...burst(1, 'b'), burst(1, 'b')[1]]), 'has [0,1,1]'],
    ['swapped chunks', numbered([...burst(0, 'a').reverse(), ...burst(1, 'b')]), 'has [1,0]'],
    ['swapped rounds', numbered([...burst(1, 'b'), ...burst(0, 'a')]), 'goes back at chunk 3'],
    [
      'a retry in the same attempt',
      numbered([...burst(0, 'a'), ...burst(1, 'x'), ...burst(1, 'b')]),
      'repeats work',
    ],
  ])('find %s in a stored stream', (_what, stored, message) => {
    expect(violations(loop({ stored }))).toContainEqual(expect.stringContaining(message));
  });

  it('accept a burst that was cut off, and emitted again under a higher attempt', () => {
    const stored = numbered([...burst(0, 'a'), burst(1, 'x')[0], ...burst(1, 'b', 2)]);
    expect(violations(loop({ stored }))).toEqual([]);
  });

  it.each([
    ['skips a chunk', only(1, 3, 4), 'a chunk 3 that is not the next stored one'],
    ['gets a chunk twice', only(1, 2, 2, 3, 4), 'twice, or out of order'],
    ['gets chunks out of order', only(1, 3, 2, 4), 'twice, or out of order'],
    ['gets a chunk that is not stored', [...WHOLE, { ...WHOLE[3], seq: 5 }], 'a chunk 5 that is not'],
    ['ends too early', only(1, 2, 3), 'ended without chunk 4'],
  ])('find a reader that %s', (_what, read, message) => {
    expect(violations(loop({ read }))).toEqual([expect.stringContaining(message)]);
  });

  it('accept a reader that never ends only if its process has not survived', () => {
    const unfinished = { read: only(1, 2), end: [] };
    expect(violations(loop(unfinished))).toEqual([]);
    expect(
      violations(loop({ ...unfinished, more: [{ type: 'readers-awaited', at: 30_000, pid: PRODUCER }] })),
    ).toEqual(['The reader of job L never came to the end.']);
  });

  it('accept a gap after a failover only where the replica lacks the chunks', () => {
    const history = loop({ stored: only(1, 3, 4), read: WHOLE });
    const keeping = (chunks) => failoverOf(history.tables.jobs, 15_000, { chunks }, { chunks: only(1, 2) });
    expect(violations({ ...history, failover: keeping(only(1)) })).toEqual([]);
    expect(violations({ ...history, failover: keeping(only(1, 2)) })).toContain(
      'The stream of job L goes from chunk 1 to chunk 3.',
    );
  });
});
