import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** Short files whose tests take a long time. */
const SLOW_FILES = /\/model\/|deadly-jobs|exactly-once|flood|nest-start|processes|races|small-heap|tls/;

/** Vitest starts the longest files first. A slow file that started last would leave the other cores idle at the end. */
export class SlowestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ moduleId }) => (SLOW_FILES.test(moduleId.slice(this.ctx.config.root.length)) ? 0 : 1);
    return (await super.sort(files)).toSorted((a, b) => rank(a) - rank(b));
  }
}
