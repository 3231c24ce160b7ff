import type { Runtime } from '../common/runtime.js';
import type { Poller } from '../pacing/poller.js';
import type { ClaimOrder } from '../run/claim-order.js';
import type { Executor } from '../run/executor.js';
import type { HookRunner } from '../run/hook-runner.js';
import type { KeyGuard } from './key-guard.js';
import type { Planner } from './planner.js';

/** What the steps of one loop work with. */
export interface Parts {
  runtime: Runtime;
  /** Runs the claimed jobs, and collects their outcomes in its outbox. */
  executor: Executor;
  /** Says which of the worker's shards may claim. */
  claimOrder: ClaimOrder;
  hooks: HookRunner;
  /** Knows which queues have work, and what operators have set. */
  poller: Poller;
  planner: Planner;
  keyGuard: KeyGuard;
}
