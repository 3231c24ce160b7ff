import { Inject, Injectable } from '@nestjs/common';
import { checkHealth, type Health, type HealthOptions } from '../telemetry/health.js';
import type { Engine } from './engine.js';
import { ENGINE } from './tokens.js';

/** Gives its answer in the form that `@nestjs/terminus` takes, and so needs nothing from that package. */
@Injectable()
export class QueuetyHealthIndicator {
  /** @internal */
  constructor(@Inject(ENGINE) private readonly engine: Engine) {}

  async check<Key extends string>(key: Key, options: HealthOptions = {}): Promise<Record<Key, Health>> {
    return { [key]: await checkHealth((shard) => this.engine.shard(shard).store, options) } as Record<
      Key,
      Health
    >;
  }
}
