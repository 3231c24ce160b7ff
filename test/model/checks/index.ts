import type { World } from '../world.js';
import { checkBudgets } from './budgets.js';
import { checkBulkCalls } from './bulk.js';
import { checkAlerts, checkEndings } from './endings.js';
import { checkFilters, checkHeaders, checkLabels } from './filters.js';
import { checkBatches, checkHooks, checkPrerequisites } from './groups.js';
import { checkJobs, checkLogs, checkReruns, checkStarts } from './jobs.js';
import { checkDebounce, checkExclusiveKeys, checkKeyLookups, checkKeyStatuses, checkUnique } from './keys.js';
import { checkLimits, checkThrottles, checkWorkerCapacity } from './limits.js';
import { checkSchedules } from './schedules.js';
import { checkChildren, checkLedger, checkReports, checkRestarts, checkStepAttempts } from './steps.js';
import { checkStreams } from './streams.js';
import { checkFairness, checkOrder } from './turns.js';
import { checkUndos } from './undos.js';
import { checkUpdates } from './updates.js';

const CHECKS = [
  checkJobs,
  checkStarts,
  checkReruns,
  checkEndings,
  checkLogs,
  checkChildren,
  checkLedger,
  checkReports,
  checkUpdates,
  checkStepAttempts,
  checkRestarts,
  checkUndos,
  checkOrder,
  checkFairness,
  checkLimits,
  checkThrottles,
  checkWorkerCapacity,
  checkBudgets,
  checkUnique,
  checkKeyStatuses,
  checkDebounce,
  checkExclusiveKeys,
  checkPrerequisites,
  checkBatches,
  checkHooks,
  checkSchedules,
  checkKeyLookups,
  checkLabels,
  checkHeaders,
  checkFilters,
  checkAlerts,
  checkBulkCalls,
  checkStreams,
];

/** Holds the history of a queue that has come to rest against the promises in the docs. */
export async function checkHistory(world: World) {
  for (const check of CHECKS) await world.finish(check(world));
}
