import { indexBy } from '../core/collections.js';
import { asClaimed, type Fence, type FetchedJob } from '../store/claim/fetched-job.js';
import type { Admission, AdmissionRequest, Offer } from '../store/limits/admit.js';
import { type Capacity, inQueueOrder, type QueueOrder } from '../store/limits/candidates.js';
import type { Fronts } from '../store/limits/read-wait-lists.js';
import { State } from '../store/schema/job-state.js';
import { storeAmendments } from './store-amendments.js';
import type { Room } from './capacity.js';
import { chooseOffers } from './offers.js';
import { type PlannedJob, withPayloads } from './plan-jobs.js';
import type { RoundParts, RoundResult, RoundTerms } from './round-terms.js';
import type { Claim } from './slots.js';

/** What the first half of a round has brought back. */
export interface Fetched {
  /** Claimed or leased. */
  jobs: FetchedJob[];
  /** The held jobs that may fit now. */
  fronts: Fronts;
  order: QueueOrder;
  /** By the database's clock. */
  now: number;
}

/** Stores the round's reports, and decides on the request in the same transaction. */
export type Settle = (request?: AdmissionRequest) => Promise<Admission | undefined>;

export const NO_ROOM: Room = {
  wanted: 0,
  freeSlots: 0,
  ahead: 0,
  costUnits: 0,
  isIdle: false,
  payloadBytes: 0,
};

const NO_OFFERS = { offers: [], isEarlierReady: false };

const isLeased = ({ state }: FetchedJob): boolean => state === State.Ready;

/**
 * The second half of a round: plans the jobs, and has the limits decide on those that are not claimed yet. With
 * `NO_ROOM` it gives them all back.
 */
export async function takeJobs(
  parts: RoundParts,
  terms: RoundTerms,
  fetched: Fetched,
  room: Room,
  settle: Settle,
): Promise<RoundResult> {
  const { runtime, executor, jobPlanning, poller } = parts;
  const { jobs, fronts, order } = fetched;
  const ordered = inQueueOrder([...jobs, ...fronts.jobs], order);
  // Only the first may be loaded and planned. A held job whose turn it is keeps all others back, so it must be among them.
  const wanted = fronts.jobs.length > 0 ? [...fronts.jobs, ...inQueueOrder(jobs, order)] : ordered;
  const loaded = room === NO_ROOM ? [] : await withPayloads(runtime, wanted, room.payloadBytes);
  const all = await jobPlanning.plan(loaded, poller.controls, terms);
  const incomplete = all.filter(({ plan }) => plan.amendment);
  const planned = incomplete.length > 0 ? all.filter(({ plan }) => !plan.amendment) : all;
  const amended = new Set(
    incomplete.length > 0 && (await storeAmendments(parts, incomplete, terms))
      ? incomplete.map(({ job }) => job)
      : [],
  );
  if (planned.length > 0) executor.noteTaken(planned);

  const needsDecision = fronts.jobs.length + fronts.opened.length > 0 || jobs.some(isLeased);
  const { offers, isEarlierReady } = needsDecision ? await chooseOffers(parts, planned, terms) : NO_OFFERS;
  if (isEarlierReady) poller.queues.rewind();
  const admission = await settle(
    needsDecision
      ? {
          fence: terms,
          candidates: offers,
          leased: jobs.filter(isLeased),
          opened: fronts.opened,
          isCrowded: fronts.isCrowded,
          scope: terms.scope,
          paused: poller.controls.paused,
          capacity: roomBeside(room, planned, executor.suspects.isClear),
          order,
        }
      : undefined,
  );
  if (room.freeSlots > 0) executor.suspects.noteRound(admission?.isSuspectNext ?? false);
  if (admission) poller.noteNextWake(admission.nextWakeAt, fronts.opened.length > 0);

  const { listsMoved = false, now = fetched.now } = admission ?? {};
  const turnedAway = (admission?.turnedAway ?? 0) + amended.size;
  const left = inStartingOrder(
    amended.size > 0 ? ordered.filter((job) => !amended.has(job)) : ordered,
    offers,
    admission,
  );
  const claims = claimsInOrder(parts, terms, { ordered: left, planned, admission, now });
  const isCutShort = (all.length > 0 && all.length < loaded.length) || (room === NO_ROOM && jobs.length > 0);
  const progressed =
    claims.length + turnedAway + incomplete.length > 0 || isCutShort || listsMoved || isEarlierReady;
  return { claims, turnedAway, sorted: (admission?.sorted ?? 0) + amended.size, progressed };
}

/** Jobs that take turns start in the order in which they were admitted, and not by age. */
function inStartingOrder(
  jobs: FetchedJob[],
  offers: readonly Offer[],
  admission: Admission | undefined,
): FetchedJob[] {
  if (!offers.some(({ fairKey }) => fairKey !== undefined)) return jobs;
  const places = new Map(admission!.admitted.map(({ id }, at) => [id, at]));
  return jobs.toSorted((a, b) => (places.get(a.id) ?? places.size) - (places.get(b.id) ?? places.size));
}

/** What is left for limited jobs, once those that are claimed already have their slots. */
function roomBeside(
  { freeSlots, ahead, costUnits, isIdle }: Room,
  planned: readonly PlannedJob[],
  isClear: boolean,
): Capacity {
  const claimed = planned.filter(({ job }) => job.state === State.Processing).length;
  return {
    freeSlots: freeSlots - claimed,
    ahead: ahead - Math.max(0, claimed - freeSlots),
    costUnits,
    isIdle,
    mayRunAlone: isClear && claimed === 0,
  };
}

interface Decided {
  ordered: readonly FetchedJob[];
  planned: readonly PlannedJob[];
  admission: Admission | undefined;
  now: number;
}

/** Returns the jobs to start, and gives back the rest. A claimed job must not pass a leased one that found no slot. */
function claimsInOrder({ executor, poller }: RoundParts, fence: Fence, decided: Decided): Claim[] {
  const { ordered, planned, admission, now } = decided;
  const admitted = indexBy(admission?.admitted ?? [], ({ id }) => id);
  const plans = indexBy(planned, ({ job }) => job.id);
  const held = new Set(admission?.heldIds);
  const claims: Claim[] = [];
  let isInOrder = true;
  for (const job of ordered) {
    const plan = plans.get(job.id)?.plan;
    const waitMs = Math.max(0, now - job.dueAt);
    if (plan && admitted.has(job.id)) {
      const { attempts, permits, overspent, successorId } = admitted.get(job.id)!;
      Object.assign(job, { attempts, maxAttempts: plan.maxAttempts, permits });
      if (successorId) plan.diversion = { kind: 'replaced', successorId };
      claims.push({ job: asClaimed(job, fence), plan, overspent, waitMs });
    } else if (job.state === State.Processing) {
      if (plan && isInOrder) claims.push({ job: asClaimed(job, fence), plan, waitMs });
      else executor.handBack(asClaimed(job, fence));
    } else if (isLeased(job) && !held.has(job.id)) {
      isInOrder = false;
      poller.queues.giveBack(job);
    }
  }
  return claims;
}
