// A process that holds one product, as a dispatcher or as a worker, and does the tasks that the benchmark sends it.
import * as dispatcher from './dispatcher.mjs';
import * as loops from './loops.mjs';
import * as operator from './operator.mjs';
import * as streams from './streams.mjs';
import * as waiter from './waiter.mjs';
import * as worker from './worker.mjs';

const tasks = { ...dispatcher, ...loops, ...operator, ...streams, ...waiter, ...worker };
const loading = import(`../products/${process.env.BENCH_PRODUCT}.mjs`);

process.on('message', ({ task, options }) =>
  loading
    .then((product) => tasks[task](options, product))
    .then(
      (value) => process.send({ value }),
      (error) => process.send({ error: error.stack }),
    ),
);
process.on('disconnect', () => process.exit());
