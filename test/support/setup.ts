// Runs before each test file. Several files share a process, so this clears what the previous file left there.
import { vi } from 'vitest';
import { loadedJobClasses } from '../../libs/queuety/src/handlers/job.js';

// Every app handles every @QueuetyJob class that its process has loaded.
loadedJobClasses().length = 0;
vi.useRealTimers();
vi.restoreAllMocks();
vi.unstubAllEnvs();
