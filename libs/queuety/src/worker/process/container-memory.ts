import { readFileSync } from 'node:fs';
import { posix } from 'node:path';
import { distinct } from '../../core/collections.js';

/** Where each version of Linux's control groups keeps its figures. */
const VERSIONS = [
  {
    membership: /^0::(.*)$/m,
    mount: '/sys/fs/cgroup',
    limit: 'memory.max',
    use: 'memory.current',
    caches: /^(?:active_file|inactive_file|slab_reclaimable) (\d+)$/gm,
  },
  {
    membership: /^\d+:(?:\w+,)*memory(?:,\w+)*:(.*)$/m,
    mount: '/sys/fs/cgroup/memory',
    limit: 'memory.limit_in_bytes',
    use: 'memory.usage_in_bytes',
    caches: /^total_(?:active_file|inactive_file) (\d+)$/gm,
  },
];

type Group = (typeof VERSIONS)[number] & { folder: string };

/** Returns no text for a file that is missing, as all are outside Linux. */
function read(...path: string[]): string {
  try {
    return readFileSync(posix.join(...path), 'utf8');
  } catch {
    return '';
  }
}

function limitOf({ folder, limit }: Group): number {
  // Version 2 writes "max" for no limit, and version 1 a number near 2 ** 63.
  const bytes = Number.parseInt(read(folder, limit));
  return Number.isSafeInteger(bytes) ? bytes : Infinity;
}

/** A limit can be on the process's own group or on any above it. A container may see only the topmost. */
function findLimitedGroups(): Group[] {
  const memberships = read('/proc/self/cgroup');
  return VERSIONS.flatMap((version) => {
    const names = version.membership.exec(memberships)?.[1]!.split('/') ?? [];
    const folders = names.map((_, at) => posix.join(version.mount, ...names.slice(0, at + 1)));
    return distinct(folders).map((folder) => ({ ...version, folder }));
  }).filter((group) => limitOf(group) < Infinity);
}

/** The memory that all processes in this one's container use together. */
export class ContainerMemory {
  private readonly groups = findLimitedGroups();

  /**
   * The kernel counts cached files as use, and drops them only when it needs the room, so a healthy container
   * sits at its limit. They are left out here. `process.availableMemory()` does not leave them out.
   */
  isFullerThan(share: number): boolean {
    return this.groups.some((group) => {
      const excess = Number(read(group.folder, group.use)) - limitOf(group) * share;
      if (excess <= 0) return false;
      const caches = [...read(group.folder, 'memory.stat').matchAll(group.caches)];
      return excess > caches.reduce((sum, [, bytes]) => sum + Number(bytes), 0);
    });
  }
}
