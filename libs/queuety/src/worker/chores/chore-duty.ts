import { digest } from '../../core/digest.js';
import { Duty } from '../../store/duties.js';
import type { Store } from '../../store/store.js';

const LEASE_MS = 2500;
export const RENEW_MS = 1000;

/** What the chores that are not the whole fleet's depend on. */
export interface Service {
  registry: { readonly names: readonly string[] };
  schedules: { readonly fingerprints: readonly string[] };
  settings: { retentionMs: number };
}

export function serviceName(
  { registry, schedules, settings }: Service,
  queues: readonly string[] | null,
): string {
  const lists = [registry.names, queues, schedules.fingerprints];
  return digest(settings.retentionMs, ...lists.map((names) => names?.toSorted()));
}

/** Whether this worker is the one that does some chores for the others. */
export class ChoreDuty {
  private duty: Duty | undefined;

  constructor(
    private readonly store: Store,
    /** Workers that give the same name share the chores. */
    private readonly nameNow: () => string,
  ) {}

  get isMine(): boolean {
    return this.duty?.isMine ?? false;
  }

  /** Keeps the duty, or with `mayAsk` takes it if it is free. Returns whether it has just come to this worker. */
  async update(mayAsk: boolean): Promise<boolean> {
    const name = this.nameNow();
    if (this.duty?.name !== name) {
      await this.giveUp();
      this.duty = new Duty(name, LEASE_MS, (work) => this.store.read(work));
    }
    const wasMine = this.isMine;
    if (wasMine || mayAsk) await this.duty.take();
    return this.isMine && !wasMine;
  }

  /** If this fails, the lease runs out. */
  async giveUp(): Promise<void> {
    await this.duty?.giveUp().catch(() => undefined);
  }
}
