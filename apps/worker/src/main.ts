import { WorkerModule } from '@app/shop/worker';
import { runWorker } from 'queuety';

await runWorker(WorkerModule);
