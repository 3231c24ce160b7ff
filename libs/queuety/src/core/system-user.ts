import { userInfo } from 'node:os';

/** The operating system's name for the user of this process. A container may run under an id that has no name. */
export function systemUser(): string {
  try {
    return userInfo().username;
  } catch {
    return `uid ${process.getuid?.() ?? 'unknown'}`;
  }
}
