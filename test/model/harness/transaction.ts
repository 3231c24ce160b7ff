import type { DataSource, EntityManager } from 'typeorm';
import type { History } from '../history.js';
import { never, type Process } from './process.js';

/** Runs `work` in a transaction of the app's own. If the process crashes, the transaction's connection is cut. */
export async function inTransaction<T>(
  { time }: History,
  process: Process,
  dataSource: DataSource,
  work: (manager: EntityManager) => Promise<T>,
): Promise<T> {
  const runner = dataSource.createQueryRunner();
  const release = runner.release.bind(runner);
  let connection;
  const cut = async () => {
    await (connection.destroy ? connection.destroy() : connection.end());
    await release();
  };
  await process.use(async () => {
    connection = await runner.connect();
    process.onCrash.add(cut);
    await runner.startTransaction();
  });
  // Queuety has work of its own to do around a commit, which never ends in a process that has crashed.
  const end = async (ending: Promise<void>) => {
    await time.holdFor(Promise.race([ending, process.crashed.opened]));
    if (process.isDead) return never();
  };
  try {
    const result = await work(runner.manager);
    await (process.isDead ? never() : end(runner.commitTransaction()));
    return result;
  } catch (error) {
    await (process.isDead ? never() : end(runner.rollbackTransaction().catch(() => {})));
    throw error;
  } finally {
    process.onCrash.delete(cut);
    await runner.release();
  }
}
