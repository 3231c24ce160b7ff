import type { Runtime } from '../common/runtime.js';
import type { Poller } from '../pacing/poller.js';
import type { Executor } from '../run/executor.js';
import type { HookRunner } from '../run/hook-runner.js';
import type { KeyGuard } from './key-guard.js';
import type { Planner } from './planner.js';

/** What the steps of one worker's loop work with. */
export interface Parts {
  runtime: Runtime;
  /** Runs the claimed jobs, and collects their outcomes in its outbox. */
  executor: Executor;
  hooks: HookRunner;
  /** Knows which queues have work, and what operators have set. */
  poller: Poller;
  planner: Planner;
  keyGuard: KeyGuard;
}
