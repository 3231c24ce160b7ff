import { APP } from './app.mjs';
import { BULK } from './bulk.mjs';
import { CPU_BOUND } from './cpu-bound.mjs';
import { DISPATCH } from './dispatch.mjs';
import { OVER_THE_LINK, STEPS } from './drains.mjs';
import { ENCRYPTION } from './encryption.mjs';
import { HISTORY } from './history.mjs';
import { IDLE_STATEMENTS } from './idle-statements.mjs';
import { LIMITS } from './limits.mjs';
import { NEST_BULLMQ } from './nest-bullmq.mjs';
import { RESTART } from './restart.mjs';
import { SHARDS } from './shards.mjs';
import { STREAMS } from './streams.mjs';
import { WAITING } from './waiting.mjs';

/** A measure is what each contender is put through. It gives one or more figures. */
export const MEASURES = [
  APP,
  IDLE_STATEMENTS,
  LIMITS,
  ...OVER_THE_LINK,
  BULK,
  ENCRYPTION,
  ...NEST_BULLMQ,
  CPU_BOUND,
  DISPATCH,
  STEPS,
  STREAMS,
  RESTART,
  WAITING,
  ...SHARDS,
  ...HISTORY,
];

export const FIGURES = Object.assign({}, ...MEASURES.map(({ figures }) => figures));

export const CONTENDERS = [...new Set(MEASURES.flatMap(({ contenders }) => contenders))];
