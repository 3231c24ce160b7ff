import { groupBy } from '../history.mjs';
import { SLACK_MS } from '../losses.mjs';

/** A loop's result lists what the step of each round has returned, which begins with the number of that round. */
export function* noRoundIsLost({ jobs }) {
  for (const { state, payload, result } of jobs.filter(({ handler }) => handler === 'loop')) {
    const rounds = (result ?? []).map((burst) => parseInt(burst));
    if (state !== 'completed') yield `Loop ${payload.tag} is ${state}.`;
    else if (rounds.length !== payload.rounds || rounds.some((round, at) => round !== at))
      yield `Loop ${payload.tag} of ${payload.rounds} rounds has the results of rounds [${rounds}].`;
  }
}

/** A lost worker that wakes may start the round that it was about to, whatever has happened since. */
export function* roundsRepeatOnlyAfterALoss({ records, lostAt, isEndLost, lostClaimOf, promotedAt, undone }) {
  const live = records('round').filter(({ pid, at }) => lostAt(pid, at - SLACK_MS, at) === undefined);
  for (const [tag, all] of groupBy(live, (run) => run.tag)) {
    // A run whose claim is lost may wait out the failover before its step, and start it beside the job's next runs.
    // Example: the old primary had reached round 1, so one run of round 1 may come before the replica's round 0.
    const lost = lostClaimOf(tag);
    const stray =
      lost && all.find(({ at, round }) => at >= promotedAt && round === (lost.payload.trail?.length ?? 0));
    const runs = all.filter((run) => run !== stray);
    for (const [place, later] of runs.slice(1).entries()) {
      const { id, pid, at, round, throws } = runs[place];
      const spansFailover = at < promotedAt && promotedAt <= later.at;
      const isRecordLost = undone.some(
        (record) => record.type === 'outcome' && record.tag === tag && record.name === `round ${round}`,
      );
      const mayRepeat =
        throws ||
        lostAt(pid, at, later.at) !== undefined ||
        (spansFailover && (isEndLost(id) || isRecordLost));
      if (later.round < round) yield `Loop ${tag} went back from round ${round} to round ${later.round}.`;
      else if (later.round === round && !mayRepeat)
        yield `Loop ${tag} repeated round ${round} at ${later.at}, though process ${pid} was not lost.`;
    }
  }
}

export function* eachRoundHasItsKey({ records }) {
  for (const [tag, runs] of groupBy(records('round'), (run) => run.tag)) {
    if (runs.some((a) => runs.some((b) => (a.round === b.round) !== (a.key === b.key))))
      yield `Loop ${tag} does not have one key for each round.`;
  }
}
