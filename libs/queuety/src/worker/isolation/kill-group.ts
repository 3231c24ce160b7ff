/** Each child leads a process group where there are such, so that whatever its job has started ends with it. */
export const HAS_GROUPS = process.platform !== 'win32';

export const groupOf = (pid: number): number => (HAS_GROUPS ? -pid : pid);

export function killGroup(pid: number | undefined): void {
  try {
    if (pid !== undefined) process.kill(groupOf(pid), 'SIGKILL');
  } catch {
    // None of it is left.
  }
}
